//! What a client can tell from a run's record.

use crate::{common::Preset, runs::Run};

impl Run {
    /// Whether the run is contained or tainted. One that has not started counts as that, since its
    /// trust is not known yet.
    pub fn is_untrusted(&self) -> bool {
        self.tainted || self.preset() != Preset::Standard
    }
}

impl crate::common::SourceTrust {
    /// Whether the text is in quarantine. A disposition that this version does not know counts as
    /// that.
    pub fn is_quarantined(&self) -> bool {
        self.disposition() != crate::common::Disposition::Promoted
    }
}
