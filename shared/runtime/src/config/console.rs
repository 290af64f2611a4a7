use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    pub listen: Option<SocketAddr>,
    pub password: Option<String>,
    /// Where a sign-on proxy names the user.
    pub user_header: Option<String>,
    pub trusted_proxies: Vec<Network>,
    /// With `{z}`, `{x}` and `{y}`.
    pub tiles: Option<String>,
    pub attribution: String,
}

/// One address, or a range such as `10.0.0.0/8`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "an address, or a range such as 10.0.0.0/8")]
pub enum Network {
    One(IpAddr),
    Range(IpNet),
}

impl Console {
    pub fn address(&self) -> SocketAddr {
        self.listen.unwrap_or(([127, 0, 0, 1], 8080).into())
    }

    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| match network {
            Network::One(address) => *address == peer,
            Network::Range(range) => range.contains(&peer),
        })
    }
}
