//! Lists the records of the uses of secrets.

use paddock_api::{Error, Result, secrets::AccessRecord};
use paddock_guard::Permit;
use paddock_store::{Page, PageRequest};
use paddock_trust::table::ReadSecretUse;

use crate::{
    rules::AccessRecordFilter,
    store::{access_records, secrets},
};

/// A name that no secret ever had is an error, so that a typo does not look like an unused secret.
pub async fn list(
    permit: &Permit<ReadSecretUse>,
    filter: &AccessRecordFilter<'_>,
    page: PageRequest<'_>,
) -> Result<Page<AccessRecord>> {
    if let Some(name) = filter.secret_name
        && !secrets::ever_had_name(&mut permit.reader(), permit.company(), name).await?
    {
        return Err(Error::not_found(&format!("secret as `{name}`")));
    }
    access_records::list(permit, filter, page).await
}
