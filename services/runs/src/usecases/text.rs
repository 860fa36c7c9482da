//! Takes in what a caller writes on an issue.

use paddock_api::{Result, runs::ArtifactKind};
use paddock_guard::{Stamped, Write};
use paddock_trust::AnyId;

use crate::{
    rules::{
        artifacts::{TextOrigin, promotion_target},
        issues::Issue,
    },
    store,
};

/// Stamps the caller's text and, if that quarantines it, keeps it as the artifact `id`.
pub fn stamp<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    id: AnyId,
    kind: ArtifactKind,
    text: &str,
) -> Result<Stamped> {
    let stamped = Stamped::by(tx.permit().standing(), issue.id, text.to_owned());
    keep_if_quarantined(tx, issue, id, kind, &stamped)?;
    Ok(stamped)
}

/// As [`stamp`], for text that has its stamp already.
pub fn keep_if_quarantined<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    id: AnyId,
    kind: ArtifactKind,
    text: &Stamped,
) -> Result<()> {
    let origin = TextOrigin {
        company: issue.company,
        issue: issue.id,
        promote_to: promotion_target(tx.permit().standing(), issue.id, issue.parent),
    };
    store::artifacts::keep(tx, id, origin, kind, text)
}
