//! The built-in rules. Their ids go into audit records, so an id never changes its meaning.

use strum::{EnumIter, IntoStaticStr};

/// A reason to ask a person. Its id is its name in snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Concern {
    DeleteOutside,
    DeleteWorkspace,
    DeleteUnknown,
    DeleteIrreplaceable,
    DiscardWork,
    RewriteHistory,
    ForcePush,
    WriteOutside,
    WriteSensitive,
    ReadCredentials,
    PrintCredentials,
    ChangePermissions,
    ChangeAccess,
    ChangeSystem,
    SendData,
    Publish,
    RunDownload,
    DeleteData,
    DeleteResources,
    ChangeInfrastructure,
    UnknownCommand,
    Unparsed,
    TooComplex,
}

impl Concern {
    /// The name under which findings and audit records refer to this rule.
    pub fn id(self) -> &'static str {
        self.into()
    }

    /// What the offending part does, as one fixed sentence.
    pub fn reason(self) -> &'static str {
        match self {
            Self::DeleteOutside => "deletes or moves files outside the workspace",
            Self::DeleteWorkspace => "deletes the whole workspace or its history",
            Self::DeleteUnknown => {
                "deletes a directory whose path is not known until the command runs"
            }
            Self::DeleteIrreplaceable => "deletes a source tree or a credentials file",
            Self::DiscardWork => "discards work that is not committed or not merged",
            Self::RewriteHistory => "rewrites history or drops the means to recover it",
            Self::ForcePush => "overwrites or deletes history on a remote",
            Self::WriteOutside => "writes outside the workspace",
            Self::WriteSensitive => "writes a sensitive path",
            Self::ReadCredentials => "reads a credentials file",
            Self::PrintCredentials => "prints a credential",
            Self::ChangePermissions => "changes file permissions broadly or outside the workspace",
            Self::ChangeAccess => "changes who has access to a service",
            Self::ChangeSystem => "changes the machine's disks, accounts, services or settings",
            Self::SendData => "sends content to another machine",
            Self::Publish => "publishes or deploys",
            Self::RunDownload => "runs downloaded or encoded code unread",
            Self::DeleteData => "deletes or overwrites data in a database or a volume",
            Self::DeleteResources => "deletes cluster, cloud or hosted resources",
            Self::ChangeInfrastructure => "changes live infrastructure",
            Self::UnknownCommand => "runs shell code that is not known until the command runs",
            Self::Unparsed => "cannot be parsed as a shell command",
            Self::TooComplex => "is too long or too deeply nested to judge",
        }
    }

    /// Whether the harm ends at the local file system and processes, which a sandbox throws away.
    pub fn is_local(self) -> bool {
        matches!(
            self,
            Self::DeleteOutside
                | Self::DeleteWorkspace
                | Self::DeleteUnknown
                | Self::DeleteIrreplaceable
                | Self::DiscardWork
                | Self::RewriteHistory
                | Self::WriteOutside
                | Self::WriteSensitive
                | Self::ChangePermissions
                | Self::ChangeSystem
        )
    }
}
