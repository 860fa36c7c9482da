//! `paddock login` and `paddock logout`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result};
use paddock_api::{
    Channel, Error,
    policy::{SignInRequest, SignInResponse, SignOutRequest, sign_in_request::Proof},
};
use paddock_text::inert_line;
use prost_types::Timestamp;

use super::console;
use crate::{
    input, logins,
    options::Options,
    print::{Printer, note},
};

pub async fn login(options: &Options) -> Result<()> {
    let address = server_address(options)?;
    let api = paddock_server::connect(&address, &options.tls())?;
    let request = SignInRequest {
        proof: Some(Proof::Code(read_code(&api).await?)),
    };
    let mut response = api.sessions().sign_in(request).await?.into_inner();

    if let Some(old_token) = logins::find(options, &address) {
        sign_out(&api, old_token).await?;
        logins::remove(options, &address)?;
    }
    // The token is taken out of the response, so that --json does not print it.
    let token = std::mem::take(&mut response.token);
    logins::save(options, &address, &token)?;

    if std::env::var_os("PADDOCK_TOKEN").is_some() {
        note(
            "paddock: PADDOCK_TOKEN is set, and is used in place of this login until you unset it",
        );
    }
    if options.json {
        return Printer { json: true }.details(Some(response));
    }
    show_who_signed_in(response);
    Ok(())
}

pub async fn logout(options: &Options) -> Result<()> {
    let address = server_address(options)?;
    let api = paddock_server::connect(&address, &options.tls())?;
    let Some(token) = logins::find(options, &address) else {
        note("You are not signed in there.");
        return Ok(());
    };
    sign_out(&api, token).await?;
    logins::remove(options, &address)?;
    note("Signed out.");
    Ok(())
}

fn server_address(options: &Options) -> Result<String> {
    options.address().ok_or_else(|| {
        input::bad("give --server or PADDOCK_ADDR; your own data directory needs no login")
    })
}

/// Prompts for a sign-in code, or reads it from a pipe. A whole sign-in link is accepted too.
async fn read_code(api: &Channel) -> Result<String> {
    let code_or_link = if stdin().is_terminal() {
        let console_url = console::advertised_url(api).await?;
        note(format_args!(
            "Open {}/terminal and sign in. It gives you a code.",
            inert_line(&console_url)
        ));
        rpassword::prompt_password("Code: ").context("cannot read the code")?
    } else {
        input::text(input::stdin_path())?
    };
    let code = code_or_link.rsplit('#').next().unwrap_or_default();
    Ok(code.trim().to_owned())
}

/// Ends a session on the server. A refusal means that the session has ended already.
async fn sign_out(api: &Channel, token: String) -> Result<()> {
    let mut sessions = api.as_caller(&token.into()).sessions();
    let result = sessions.sign_out(SignOutRequest {}).await;
    match result.map_err(Error::from) {
        Err(error) if !error.is_refusal() => Err(error.into()),
        _ => Ok(()),
    }
}

fn show_who_signed_in(response: SignInResponse) {
    let person = response.person.unwrap_or_default();
    let expiry = response.key.and_then(|key| key.expire_time);
    let expiry = Timestamp {
        nanos: 0,
        ..expiry.unwrap_or_default()
    };
    note(format_args!(
        "Signed in as {} ({}), until {expiry}.",
        inert_line(&person.name),
        person.role(),
    ));
}
