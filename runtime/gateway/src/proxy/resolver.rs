//! Refuses names that lead to private addresses. The addresses that are checked are the ones that are connected to,
//! so a name cannot change its answer in between.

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

/// Special-purpose networks, and Azure's platform address. Of IPv6, only `2000::/3` is public to begin with.
const NOT_PUBLIC: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
    172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/32 2002::/16";

fn is_public(address: IpAddr) -> bool {
    static NETWORKS: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| NOT_PUBLIC.split_whitespace().flat_map(str::parse).collect());
    let address = match address.to_canonical() {
        // NAT64 stands for the IPv4 address in its last four bytes.
        IpAddr::V6(v6) if v6.segments().starts_with(&[0x64, 0xff9b, 0, 0, 0, 0]) => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        address => address,
    };
    !NETWORKS.iter().any(|network| network.contains(&address))
}

/// The names and networks that the operator has listed as private.
#[derive(Clone, Default)]
pub struct Private {
    names: Vec<String>,
    networks: Vec<IpNet>,
    /// Set for a run of a company that the runner's network is closed to. Then nothing that is listed counts.
    closed: Option<Closed>,
}

#[derive(Clone)]
struct Closed {
    /// The host's own proxy. The gateway connects to it, and the run cannot name it as a destination.
    proxy: Option<String>,
}

fn closed_to(host: &str) -> Error {
    Error::new(
        Reason::PrivateAddress,
        format!("{host} has a private address, which this company's runs may not reach"),
    )
    .next("have the runner's operator pass --allow-private-for with the company's name")
}

impl Private {
    pub fn list(&mut self, entry: &str) -> Result<()> {
        match entry
            .parse::<IpNet>()
            .or_else(|_| entry.parse::<IpAddr>().map(IpNet::from))
        {
            Ok(network) => self.networks.push(network),
            Err(_)
                if entry
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) =>
            {
                self.names.push(entry.to_ascii_lowercase());
            }
            Err(_) => {
                return Err(Error::invalid(
                    "--allow-private",
                    "takes a host name with no port, or a network",
                ));
            }
        }
        Ok(())
    }

    /// To write an address, or `localhost`, is to list it.
    pub fn has_name(&self, name: &str) -> bool {
        name.parse().is_ok_and(|address| !is_public(address))
            || ["localhost"]
                .into_iter()
                .chain(self.names.iter().map(String::as_str))
                .any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn close(&mut self, proxy: Option<&Url>) {
        self.closed = Some(Closed {
            proxy: proxy.and_then(Url::host_str).map(Into::into),
        });
    }

    /// Refuses the private destinations of a closed run that [`Guarded`] is never asked about: an address, which `url` has
    /// in its one canonical spelling, and a name that the host's proxy would resolve.
    pub async fn check_destination(&self, url: &Url) -> Result<()> {
        let Some(closed) = &self.closed else {
            return Ok(());
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if self.has_name(host.trim_end_matches('.')) {
            return Err(closed_to(host));
        }
        if closed.proxy.is_some()
            && let Ok(mut found) = tokio::net::lookup_host((host, 0)).await
            && found.any(|socket| !is_public(socket.ip()))
        {
            return Err(closed_to(host));
        }
        Ok(())
    }

    fn admits(&self, name: &str, address: IpAddr) -> bool {
        if let Some(closed) = &self.closed {
            return is_public(address) || closed.proxy.as_deref() == Some(name);
        }
        is_public(address)
            || self.has_name(name)
            || self
                .networks
                .iter()
                .any(|network| network.contains(&address))
    }
}

pub struct System;

impl Resolve for System {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

pub struct Guarded<R>(pub R, pub Arc<Private>);

impl<R: Resolve> Resolve for Guarded<R> {
    fn resolve(&self, name: Name) -> Resolving {
        let host = name.as_str().to_owned();
        let private = self.1.clone();
        let found = self.0.resolve(name);
        Box::pin(async move {
            let found: Vec<_> = found.await?.collect();
            if found
                .iter()
                .all(|socket| private.admits(&host, socket.ip()))
            {
                return Ok(Box::new(found.into_iter()) as Addrs);
            }
            if private.closed.is_some() {
                return Err(closed_to(&host).into());
            }
            let message = format!(
                "{host} has a private address; if that is right, pass --allow-private {host}"
            );
            Err(Error::new(Reason::PrivateAddress, message).into())
        })
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Gives every name the same addresses.
    pub struct Fake(pub &'static str);

    impl Resolve for Fake {
        fn resolve(&self, _: Name) -> Resolving {
            let found = self
                .0
                .split(' ')
                .map(|address| (address.parse::<IpAddr>().unwrap(), 0_u16).into());
            Box::pin(std::future::ready(Ok(Box::new(found) as Addrs)))
        }
    }

    async fn resolves(addresses: &'static str, listed: &[&str]) -> bool {
        let mut private = Private::default();
        listed.iter().for_each(|entry| private.list(entry).unwrap());
        Guarded(Fake(addresses), private.into())
            .resolve("mirror.example".parse().unwrap())
            .await
            .is_ok()
    }

    #[tokio::test]
    async fn a_name_with_any_private_address_is_refused_unless_it_is_listed() {
        assert!(
            NOT_PUBLIC
                .split_whitespace()
                .all(|network| network.parse::<IpNet>().is_ok())
        );
        let private = "10.1.2.3 127.0.0.1 0.0.0.0 169.254.1.1 172.31.0.1 192.168.0.1 100.64.0.1 255.255.255.255 \
            :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for addresses in private.split_whitespace().chain(["203.0.113.7 10.0.0.1"]) {
            assert!(
                !resolves(addresses, &["other.example", "172.16.0.0/24"]).await,
                "{addresses}"
            );
            assert!(
                resolves(addresses, &["Mirror.example"]).await,
                "{addresses}"
            );
        }
        assert!(resolves("10.1.2.3", &["10.0.0.0/8"]).await);
        assert!(resolves("203.0.113.7 2001:db8::1 64:ff9b::cb00:7107", &[]).await);
    }

    #[tokio::test]
    async fn nothing_that_is_listed_opens_a_private_address_to_a_closed_run() {
        let mut private = Private::default();
        for entry in ["10.0.0.0/8", "llm.internal"] {
            private.list(entry).unwrap();
        }
        private.close(None);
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
            let refused = private
                .check_destination(&format!("https://{host}/").parse().unwrap())
                .await;
            assert_eq!(
                refused.unwrap_err().reason,
                Reason::PrivateAddress,
                "{host}"
            );
        }
        private
            .check_destination(&"https://203.0.113.7/".parse().unwrap())
            .await
            .unwrap();
        let private = Arc::new(private);
        for (address, is_reached) in [("10.1.2.3", false), ("203.0.113.7", true)] {
            let resolved = Guarded(Fake(address), private.clone())
                .resolve("a.example".parse().unwrap())
                .await;
            assert_eq!(resolved.is_ok(), is_reached, "{address}");
        }
    }
}
