//! `paddock login` and `paddock logout`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result};
use paddock_api::{
    Channel, Error,
    policy::{DescribeSignInRequest, SignInRequest, SignOutRequest, sign_in_request::Proof},
};
use paddock_text::inert_line;

use crate::{
    input, logins,
    print::{Printer, note},
    session::Options,
};

fn server(options: &Options) -> Result<(String, Channel)> {
    let address = options.address().ok_or_else(|| {
        input::bad("give --server or PADDOCK_ADDR; your own data directory needs no login")
    })?;
    Ok((
        address.clone(),
        paddock_server::connect(&address, &options.tls())?,
    ))
}

pub async fn login(options: &Options) -> Result<()> {
    let (address, api) = server(options)?;
    let code = if stdin().is_terminal() {
        let console = api
            .sessions()
            .describe_sign_in(DescribeSignInRequest {})
            .await?
            .into_inner()
            .console_url;
        note(format_args!(
            "Open {}/terminal and sign in. It gives you a code.",
            inert_line(&console)
        ));
        rpassword::prompt_password("Code: ").context("cannot read the code")?
    } else {
        input::text("-".as_ref())?
    };
    // A whole sign-in link does as well.
    let proof = Some(Proof::Code(
        code.rsplit('#').next().unwrap_or_default().trim().into(),
    ));
    let mut session = api
        .sessions()
        .sign_in(SignInRequest { proof })
        .await?
        .into_inner();
    end_saved(options, &address, &api).await?;
    logins::save(options, &address, &std::mem::take(&mut session.token))?;
    if std::env::var_os("PADDOCK_TOKEN").is_some() {
        note(
            "paddock: PADDOCK_TOKEN is set, and is used in place of this login until you unset it",
        );
    }
    if options.json {
        return Printer { json: true }.details(Some(session));
    }
    let person = session.person.unwrap_or_default();
    let until = session
        .key
        .and_then(|key| key.expire_time)
        .unwrap_or_default();
    note(format_args!(
        "Signed in as {} ({}), until {}.",
        inert_line(&person.name),
        person.role(),
        prost_types::Timestamp { nanos: 0, ..until }
    ));
    Ok(())
}

/// Says whether there was one.
async fn end_saved(options: &Options, address: &str, api: &Channel) -> Result<bool> {
    let Some(token) = logins::find(options, address) else {
        return Ok(false);
    };
    match api
        .as_caller(&token.into())
        .sessions()
        .sign_out(SignOutRequest {})
        .await
        .map_err(Error::from)
    {
        Err(error) if !error.is_refusal() => Err(error.into()),
        _ => logins::forget(options, address).map(|()| true),
    }
}

pub async fn logout(options: &Options) -> Result<()> {
    let (address, api) = server(options)?;
    note(if end_saved(options, &address, &api).await? {
        "Signed out."
    } else {
        "You are not signed in there."
    });
    Ok(())
}
