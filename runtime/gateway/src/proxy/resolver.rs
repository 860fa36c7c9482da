//! Refuses host names that lead to private addresses.
//!
//! The check is part of the HTTP client's DNS resolver, so the addresses that are checked are the
//! ones that are connected to, and a name cannot change its answer in between.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, LazyLock},
};

use ipnet::IpNet;
use paddock_api::{Error, Result};
use paddock_trust::Reason;
use reqwest::{
    Url,
    dns::{Addrs, Name, Resolve, Resolving},
};

/// The special-purpose networks, and Azure's platform address. Of IPv6, only `2000::/3` is public
/// to begin with.
const NOT_PUBLIC: &str = "\
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 \
    192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 \
    ::/3 4000::/2 8000::/1 2001::/32 2002::/16";
/// An IPv6 address with this prefix stands for the IPv4 address in its last four bytes.
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

fn is_public(address: IpAddr) -> bool {
    static NETWORKS: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| NOT_PUBLIC.split_whitespace().flat_map(str::parse).collect());

    let address = match address.to_canonical() {
        IpAddr::V6(v6) if v6.segments().starts_with(&NAT64_PREFIX) => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        address => address,
    };
    !NETWORKS.iter().any(|network| network.contains(&address))
}

/// Decides which private addresses a run may reach.
#[derive(Clone, Default)]
pub struct AddressRules {
    /// The host names that the operator has listed as private.
    private_names: Vec<String>,
    /// The private networks that the operator has listed.
    private_networks: Vec<IpNet>,
    /// Set if the runner's network is closed to the run's company. Then neither list counts.
    public_only: Option<PublicOnly>,
}

#[derive(Clone)]
struct PublicOnly {
    /// The name of the host's own HTTPS proxy. The gateway connects to it, but the run cannot name
    /// it as a destination.
    host_proxy: Option<String>,
}

impl AddressRules {
    /// Lists a host name, an address or a network as private, which allows the run to reach it.
    pub fn allow_private(&mut self, entry: &str) -> Result<()> {
        if let Ok(network) = entry.parse::<IpNet>() {
            self.private_networks.push(network);
        } else if let Ok(address) = entry.parse::<IpAddr>() {
            self.private_networks.push(address.into());
        } else if is_host_name(entry) {
            self.private_names.push(entry.to_ascii_lowercase());
        } else {
            let problem = "takes a host name with no port, or a network";
            return Err(Error::invalid("--allow-private", problem));
        }
        Ok(())
    }

    /// Refuses every private address, listed or not, except that of the host's own proxy.
    pub fn set_public_only(&mut self, host_proxy: Option<&Url>) {
        let host_proxy = host_proxy.and_then(Url::host_str).map(Into::into);
        self.public_only = Some(PublicOnly { host_proxy });
    }

    /// Returns whether `host` is openly private: a listed name, `localhost`, or a private address.
    pub fn is_known_private(&self, host: &str) -> bool {
        let is_private_address = host.parse().is_ok_and(|address| !is_public(address));
        let mut names = self.private_names.iter();
        is_private_address
            || host.eq_ignore_ascii_case("localhost")
            || names.any(|name| name.eq_ignore_ascii_case(host))
    }

    /// Refuses a public-only run the private destinations that [`CheckedResolver`] never sees.
    ///
    /// Those are an IP address, which `url` has in its one canonical spelling, and a name that the
    /// host's proxy would resolve.
    pub async fn check_destination(&self, url: &Url) -> Result<()> {
        let Some(public_only) = &self.public_only else {
            return Ok(());
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if self.is_known_private(host.trim_end_matches('.')) {
            return Err(self.refusal(host));
        }
        if public_only.host_proxy.is_some()
            && let Ok(mut found) = tokio::net::lookup_host((host, 0)).await
            && found.any(|socket| !is_public(socket.ip()))
        {
            return Err(self.refusal(host));
        }
        Ok(())
    }

    /// Returns whether the gateway may connect to `address`, which the name `host` resolved to.
    fn allows(&self, host: &str, address: IpAddr) -> bool {
        if is_public(address) {
            return true;
        }
        if let Some(public_only) = &self.public_only {
            return public_only.host_proxy.as_deref() == Some(host);
        }
        let mut networks = self.private_networks.iter();
        self.is_known_private(host) || networks.any(|network| network.contains(&address))
    }

    fn refusal(&self, host: &str) -> Error {
        if self.public_only.is_some() {
            let message =
                format!("{host} has a private address, which this company's runs may not reach");
            let next =
                "have the runner's operator pass --allow-private-for with the company's name";
            return Error::new(Reason::PrivateAddress, message).next(next);
        }
        let message =
            format!("{host} has a private address; if that is right, pass --allow-private {host}");
        Error::new(Reason::PrivateAddress, message)
    }
}

fn is_host_name(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
}

/// The operating system's resolver.
pub struct SystemResolver;

impl Resolve for SystemResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// A resolver that fails unless the rules allow every address that a name has.
pub struct CheckedResolver<R> {
    pub inner: R,
    pub rules: Arc<AddressRules>,
}

impl<R: Resolve> Resolve for CheckedResolver<R> {
    fn resolve(&self, name: Name) -> Resolving {
        let host = name.as_str().to_owned();
        let rules = self.rules.clone();
        let resolving = self.inner.resolve(name);
        Box::pin(async move {
            let found: Vec<_> = resolving.await?.collect();
            if !found.iter().all(|socket| rules.allows(&host, socket.ip())) {
                return Err(rules.refusal(&host).into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Gives every name the same addresses, which are separated by spaces.
    pub struct FakeResolver(pub &'static str);

    impl Resolve for FakeResolver {
        fn resolve(&self, _: Name) -> Resolving {
            let found = self
                .0
                .split(' ')
                .map(|address| (address.parse::<IpAddr>().unwrap(), 0_u16).into());
            Box::pin(std::future::ready(Ok(Box::new(found) as Addrs)))
        }
    }

    fn listing(entries: &[&str]) -> AddressRules {
        let mut rules = AddressRules::default();
        for entry in entries {
            rules.allow_private(entry).unwrap();
        }
        rules
    }

    /// Returns whether `rules` allow `mirror.example` when it has these addresses.
    async fn resolves(addresses: &'static str, rules: &AddressRules) -> bool {
        let resolver = CheckedResolver {
            inner: FakeResolver(addresses),
            rules: Arc::new(rules.clone()),
        };
        let name = "mirror.example".parse().unwrap();
        resolver.resolve(name).await.is_ok()
    }

    #[test]
    fn every_network_in_the_list_parses() {
        for network in NOT_PUBLIC.split_whitespace() {
            assert!(network.parse::<IpNet>().is_ok(), "{network}");
        }
    }

    #[tokio::test]
    async fn a_name_with_any_private_address_is_refused_unless_it_is_listed() {
        let private = "\
            10.1.2.3 127.0.0.1 0.0.0.0 169.254.1.1 172.31.0.1 192.168.0.1 100.64.0.1 \
            255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 \
            64:ff9b::a00:1 2002:a00:1::";
        let others_listed = listing(&["other.example", "172.16.0.0/24"]);
        let name_listed = listing(&["Mirror.example"]);
        for addresses in private.split_whitespace().chain(["203.0.113.7 10.0.0.1"]) {
            assert!(!resolves(addresses, &others_listed).await, "{addresses}");
            assert!(resolves(addresses, &name_listed).await, "{addresses}");
        }
        assert!(resolves("10.1.2.3", &listing(&["10.0.0.0/8"])).await);

        let public = "203.0.113.7 2001:db8::1 64:ff9b::cb00:7107";
        assert!(resolves(public, &listing(&[])).await);
    }

    #[tokio::test]
    async fn nothing_that_is_listed_opens_a_private_address_to_a_public_only_run() {
        let mut rules = listing(&["10.0.0.0/8", "llm.internal"]);
        rules.set_public_only(None);
        for host in [
            "127.0.0.1",
            "127.1",
            "0x7f.1",
            "2130706433",
            "10.1.2.3",
            "LocalHost.",
            "llm.internal",
            "[::1]",
        ] {
            let url = format!("https://{host}/").parse().unwrap();
            let error = rules.check_destination(&url).await.unwrap_err();
            assert_eq!(error.reason, Reason::PrivateAddress, "{host}");
        }
        let public = "https://203.0.113.7/".parse().unwrap();
        rules.check_destination(&public).await.unwrap();

        assert!(!resolves("10.1.2.3", &rules).await);
        assert!(resolves("203.0.113.7", &rules).await);
    }
}
