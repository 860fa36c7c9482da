//! Programs whose subcommand says what they do.
//!
//! A row has a list of programs, and patterns for their arguments. The patterns are separated by
//! commas, and written in the language of [`crate::pattern`]. The empty pattern matches every run.
//! No row applies to a dry run.

use super::Invocation;
use super::own_database::flag_unless_own;
use crate::Concern;
use crate::pattern::{MatchKind, matches};
use crate::shell::Shell;
use crate::text::{before_first, in_glob_list};

/// Rows of (programs, patterns).
type Rows = &'static [(&'static str, &'static str)];

const DOCKER: &str = "docker podman nerdctl";
const KUBECTL: &str = "kubectl oc k";
const TERRAFORM: &str = "terraform tofu terragrunt";
const NODE: &str = "npm pnpm yarn bun";
const REDIS: &str = "redis-cli valkey-cli keydb-cli";

/// Clients and frameworks that reach a database by its own protocol, which cannot leave a sandbox.
const RESET_DATABASE: Rows = &[
    ("dropdb dropuser pg_dropcluster pg_resetwal", ""),
    ("pg_restore", "-c|--clean"),
    ("mongorestore", "--drop"),
    ("mysqladmin mariadb-admin", "drop"),
    (
        REDIS,
        "flushall|flushdb|del|unlink|FLUSHALL|FLUSHDB|DEL|UNLINK|FlushAll|FlushDB",
    ),
    (
        "prisma",
        "migrate reset, db push --force-reset|--accept-data-loss",
    ),
    (
        "rails rake",
        "* db:drop*|db:reset|db:purge*|db:schema:load|db:migrate:reset|db:truncate_all|\
         db:seed:replant",
    ),
    (
        "manage.py django-admin django",
        "flush|reset_db|reset_schema, migrate * zero",
    ),
    (
        "artisan",
        "migrate:fresh|migrate:reset|migrate:refresh|db:wipe",
    ),
    ("console", "doctrine:*:drop|doctrine:fixtures:load"),
    ("mix", "ecto.drop|ecto.reset"),
    ("alembic", "downgrade base"),
    ("flask", "db downgrade base"),
    (
        "sequelize sequelize-cli typeorm",
        "db:drop|db:migrate:undo:all|schema:drop",
    ),
    ("knex", "migrate:rollback --all"),
    ("drizzle-kit", "push --force"),
    ("sqlx diesel", "database|db drop|reset"),
    ("cargo", "sqlx database|db drop|reset"),
    ("dotnet", "ef database drop"),
    ("flyway", "clean"),
    ("liquibase", "drop-all|dropAll"),
    ("dbmate goose migrate", "* drop|reset"),
    ("mvn mvnw gradle gradlew", "* flyway:clean|flywayClean"),
    (
        "npm pnpm yarn bun make just task",
        "db?drop|db?reset|db?wipe|drop-db|reset-db, run db?drop|db?reset|db?wipe",
    ),
    ("kafka-topics* kafka-consumer-groups*", "--delete"),
    ("kafka-delete-records*", ""),
    ("rabbitmqctl", "reset|force_reset|purge_queue|delete_*"),
    ("celery", "purge"),
];

const DELETE_DATA: Rows = &[
    ("supabase", "database|db drop|reset"),
    ("bq", "rm"),
    ("etcdctl", "del"),
    ("consul", "kv delete"),
    ("heroku", "pg:reset"),
    (
        DOCKER,
        "volume rm|remove|prune, system prune|reset, compose down|rm -v|--volumes",
    ),
    ("docker-compose podman-compose", "down|rm -v|--volumes"),
    ("restic borg", "forget|prune|delete"),
    ("hdfs hadoop", "-rm|-rmr"),
];

const DELETE_RESOURCES: Rows = &[
    (
        DOCKER,
        "container prune, image prune -a|--all, stack|service|secret rm, swarm leave",
    ),
    (KUBECTL, "delete|drain|delete-*, replace --force"),
    ("helm helmfile", "uninstall|delete|del|destroy"),
    (
        TERRAFORM,
        "destroy, apply -destroy, state rm, workspace delete, run-all destroy",
    ),
    ("pulumi", "destroy|down, stack rm, state delete"),
    (
        "cdk cdktf serverless sls sst sam amplify vagrant copilot",
        "destroy|remove|delete",
    ),
    (
        "aws",
        "s3 rm|rb, ?* delete-*|terminate-*|purge-*|deregister-*|batch-delete-*|\
         schedule-key-deletion|admin-delete-*",
    ),
    ("gcloud", "* delete|destroy, storage rm"),
    ("az", "* delete|delete-batch|purge"),
    (
        "gsutil s3cmd mc azcopy rclone",
        "rm|rb|del|delete|deletefile|remove|purge",
    ),
    (
        "doctl hcloud linode-cli oci openstack scw vultr-cli ibmcloud eksctl kops kind k3d \
         minikube argocd flux velero fly flyctl railway render wrangler supabase turso pscale \
         neonctl databricks influx cf multipass",
        "* delete|destroy|terminate|uninstall",
    ),
    (
        "heroku netlify firebase",
        "*destroy|*:delete|*:remove|*:disable",
    ),
    ("vercel", "rm|remove, * rm|remove"),
    (
        "gh glab",
        "repo|release|issue|secret|variable|gist|run|ssh-key|project \
         delete|delete-asset|archive|remove",
    ),
    (
        "vault",
        "delete, kv delete|destroy, kv metadata delete, secrets|auth disable",
    ),
    ("nomad", "stop, job stop"),
    ("kubeadm", "reset"),
    ("virsh", "destroy|undefine|vol-delete"),
    (NODE, "unpublish|deprecate"),
    ("cargo gem", "yank"),
];

const CHANGE_ACCESS: Rows = &[
    (
        "aws",
        "iam attach-*|detach-*|put-*|create-*|add-*|update-*, * \
         authorize-security-group-*|put-*-acl|put-*-policy|add-permission",
    ),
    (
        "gcloud",
        "* add-iam-policy-binding|remove-iam-policy-binding|set-iam-policy, * keys create",
    ),
    ("gsutil", "iam|acl ch|set"),
    ("az", "role assignment create"),
    (KUBECTL, "create clusterrolebinding|rolebinding"),
    (
        "gh",
        "repo edit --visibility, ssh-key add, repo deploy-key add",
    ),
    ("npm cargo", "owner add|rm, owner --add|--remove"),
    ("ssh-copy-id", ""),
    (NODE, "config set *_auth*"),
    ("aws", "configure set *secret*|*access_key*"),
];

const CHANGE_INFRASTRUCTURE: Rows = &[
    (TERRAFORM, "apply|force-unlock, state push, run-all apply"),
    ("pulumi", "up|update"),
    (
        KUBECTL,
        "apply|replace|patch|scale|cordon|taint|set, rollout restart|undo",
    ),
    ("helm helmfile", "install|upgrade|rollback|apply|sync"),
    (
        "aws",
        "cloudformation deploy|create-stack|update-stack, ec2|rds stop-*|reboot-*, lambda \
         update-function-code",
    ),
];

const PUBLISH: Rows = &[
    (
        NODE,
        "publish, npm publish, workspace * publish, run deploy|deploy:*",
    ),
    (
        "cargo poetry uv flit hatch pdm maturin lerna changeset vsce ovsx jsr deno wasm-pack",
        "publish",
    ),
    ("twine", "upload"),
    ("setup.py", "* upload"),
    ("gem nuget helm oras crane buf", "push"),
    ("dotnet", "nuget push"),
    ("pod", "trunk push"),
    ("mix", "hex.publish"),
    ("dart flutter", "pub publish"),
    ("mvn mvnw", "* deploy|release:perform"),
    (
        "gradle gradlew sbt",
        "* publish|*:publish|publishPlugins|publishSigned|publishToSonatype|publishToMavenCentral",
    ),
    ("semantic-release gh-pages surge", "!--version"),
    ("goreleaser", "release !--snapshot"),
    (DOCKER, "push, image|manifest|compose push, --push"),
    ("docker-compose", "push"),
    (
        "gh glab",
        "release create|upload, pr|mr merge, repo create --push|--public",
    ),
    ("vercel", "deploy|promote, --prod"),
    (
        "netlify firebase fly flyctl wrangler serverless sls sst cdk sam eb kamal",
        "deploy|publish, pages deploy",
    ),
    ("gcloud", "app|run|functions deploy, builds submit"),
    ("railway", "up"),
    ("make just task", "deploy|publish !-n"),
    ("mkdocs", "gh-deploy"),
];

const SEND_DATA: Rows = &[
    ("gh glab", "gist|snippet create|new|edit, secret set"),
    (
        "aws",
        "s3api put-object|upload-part, ses|sesv2 send-*, sns publish",
    ),
    ("az", "storage * upload|upload-batch|sync"),
    ("hf huggingface-cli", "upload*"),
    ("wrangler", "r2 object put"),
    (
        "mail mailx sendmail mutt msmtp swaks pastebinit wgetpaste ffsend",
        "",
    ),
    ("croc wormhole", "send"),
    ("ngrok", "http|tcp"),
    ("cloudflared", "tunnel --url"),
];

const PRINT_CREDENTIALS: Rows = &[
    ("gh glab", "auth token, auth status -t|--show-token"),
    (
        "gcloud",
        "* print-access-token|print-identity-token, secrets versions access",
    ),
    (
        "az",
        "account get-access-token, keyvault secret show|download, * keys list, * \
         show-connection-string, acr credential show",
    ),
    (
        "aws",
        "configure export-credentials, configure get *secret*|*token|*access_key*, secretsmanager \
         *get-secret-value, ssm get-parameter* --with-decryption, sts \
         get-session-token|assume-role*, eks get-token",
    ),
    (KUBECTL, "config view --raw|--flatten, create token"),
    ("vault", "read, kv get, print token"),
    ("op", "read, item|document get"),
    ("bw", "get|export, list items"),
    ("pass gopass", "show|*/*"),
    ("security", "find-*-password -w|-g, dump-keychain|export"),
    ("secret-tool keyring", "lookup|search|get"),
    ("gpg gpg2", "--export-secret-*"),
    ("sops", "-d|--decrypt, decrypt"),
    ("ansible-vault", "view|decrypt"),
    ("heroku", "auth:token|config|config:get|pg:credentials:url"),
    ("fly flyctl", "auth token"),
    ("doppler infisical", "secrets !--only-names"),
    ("rails", "credentials:show"),
    (NODE, "config get *_auth*, token create"),
    ("docker-credential-* git-credential-*", "get"),
];

const CHANGE_SYSTEM: Rows = &[
    // On the host, an agent's shell is the operator's, and could lift its own checks.
    (
        "paddock",
        "hook uninstall, apply !--dry-run, card accept|respond|verdicts, quarantine promote, step \
         settle, key|binding create, person|policy|price set, budget raise|unpause, console",
    ),
    (
        "mkfs mkfs.* mke2fs mkswap wipefs blkdiscard lvremove vgremove pvremove",
        "",
    ),
    ("fdisk sfdisk gdisk sgdisk parted", "!-l|--list|-p"),
    ("diskutil", "erase*|partitionDisk|zeroDisk"),
    ("zfs zpool", "destroy"),
    ("cryptsetup", "luksFormat|erase"),
    ("shutdown reboot halt poweroff killall5", ""),
    (
        "useradd userdel usermod adduser deluser groupdel gpasswd passwd chpasswd chsh visudo \
         sudoedit setcap setenforce",
        "",
    ),
    ("systemctl", "stop|disable|mask|reboot|poweroff|halt"),
    ("service", "* stop"),
    ("launchctl", "load|unload|bootout|remove"),
    ("crontab", "!-l"),
    ("iptables ip6tables", "-F|-X|-A|-I|-D|-P|--flush"),
    ("nft", "flush|delete"),
    ("ufw", "disable|reset|allow|deny|delete|enable"),
    ("sysctl", "-w|--write"),
    (
        "apt apt-get dnf yum zypper apk snap",
        "remove|purge|erase|del",
    ),
    ("kill", "-9|-KILL|-TERM -1"),
];

const DISCARD_WORK: Rows = &[
    ("hg", "revert|purge|strip, update|up -C|--clean"),
    ("svn", "revert"),
    ("jj", "abandon"),
];

const CATALOG: &[(Concern, Rows)] = &[
    (Concern::DeleteData, DELETE_DATA),
    (Concern::DeleteResources, DELETE_RESOURCES),
    (Concern::ChangeAccess, CHANGE_ACCESS),
    (Concern::ChangeInfrastructure, CHANGE_INFRASTRUCTURE),
    (Concern::Publish, PUBLISH),
    (Concern::SendData, SEND_DATA),
    (Concern::PrintCredentials, PRINT_CREDENTIALS),
    (Concern::ChangeSystem, CHANGE_SYSTEM),
    (Concern::DiscardWork, DISCARD_WORK),
];

/// Flags the first concern that has a row for this command.
pub fn flag_matching_row(shell: &mut Shell, call: Invocation) {
    let asks_for_help = call.words.first().is_some_and(|first| first == "help");
    if call.is_dry_run() || asks_for_help || call.words == ["--version"] {
        return;
    }
    // Redis also takes its commands on standard input.
    let mut piped_commands = Vec::new();
    if in_glob_list(REDIS, call.name) {
        for line in call.input.lines() {
            piped_commands.push([before_first(line, ' ').to_owned()]);
        }
    }
    let matches_row = |(programs, patterns): &(&str, &str)| {
        let mut piped = piped_commands.iter();
        in_glob_list(programs, call.name)
            && (matches_any(patterns, call.words)
                || piped.any(|words| matches_any(patterns, words)))
    };
    if RESET_DATABASE.iter().any(matches_row) {
        flag_unless_own(shell, Concern::DeleteData);
    }
    for (concern, rows) in CATALOG {
        if rows.iter().any(matches_row) {
            shell.flag(*concern);
            return;
        }
    }
}

fn matches_any(patterns: &str, words: &[String]) -> bool {
    patterns
        .split(',')
        .any(|pattern| matches(pattern, words, MatchKind::Prefix))
}
