//! Policy's tables.

pub mod changes;
pub mod companies;
pub mod grants;
pub mod issues;
pub mod keys;
pub mod people;
pub mod resources;
pub mod sessions;
pub mod sources;
pub mod targets;

use paddock_api::Result;
use paddock_store::{Conn, sql};
use paddock_trust::CompanyId;

/// Orders this write after every other administrative write in the company.
pub async fn lock_company(tx: &mut Conn, company: CompanyId) -> Result<()> {
    sql!(
        "UPDATE companies SET revision = revision + 1 WHERE id = $1",
        company
    )
    .execute(tx)
    .await
    .map(drop)
}
