//! Declares [`Host`] and one module for each entry of `gate_core::with_agent_clients`.

pub mod commands;
mod generic;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use gate_core::agent_clients::CLIENT_NAMES;
use gate_core::config::ReviewerKind;
use serde::{Deserialize, Serialize};

use crate::{EventKind, HostAdapter, HostSpec};

macro_rules! declare_hosts {
    ($($variant:ident: $module:ident),*) => {
        $(pub mod $module;)*

        /// A program that calls the hooks. Hosts are ordered by name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Host {
            $($variant,)*
            /// Any other harness. It sends Claude Code's payloads and reads the hooks' exit codes.
            Generic,
        }

        impl Host {
            /// The agent clients, in order of preference as a reviewer.
            pub const AGENTS: [Self; CLIENT_NAMES.len()] = [$(Self::$variant),*];

            pub fn get_adapter(self) -> &'static dyn HostAdapter {
                match self {
                    $(Self::$variant => &$module::Adapter,)*
                    Self::Generic => &generic::Adapter,
                }
            }

            pub fn to_reviewer_kind(self) -> ReviewerKind {
                match self {
                    $(Self::$variant => ReviewerKind::$variant,)*
                    Self::Generic => ReviewerKind::Command,
                }
            }
        }
    };
}
gate_core::with_agent_clients!(declare_hosts);

impl Host {
    /// Returns the agent client for `kind`, or `None` if `kind` is `command` or `none`.
    pub fn from_reviewer_kind(kind: ReviewerKind) -> Option<Self> {
        Self::AGENTS.into_iter().find(|host| host.to_reviewer_kind() == kind)
    }

    /// Returns the agent clients, sorted by name.
    pub fn list_agents() -> [Self; CLIENT_NAMES.len()] {
        let mut agents = Self::AGENTS;
        agents.sort();
        agents
    }

    /// Joins the names of [`Self::list_agents`] with `separator`, for help and error messages.
    pub fn join_agent_names(separator: &str) -> String {
        Self::list_agents().map(Self::as_str).join(separator)
    }

    pub fn get_spec(self) -> &'static HostSpec {
        self.get_adapter().get_spec()
    }

    /// Returns the value that `--host` accepts for this host.
    pub fn as_str(self) -> &'static str {
        self.get_spec().name
    }

    /// Returns this host's adapter, then those of the other agents. A hook accepts any host's event and
    /// tool names, and its own host's definition takes precedence.
    pub(crate) fn list_payload_adapters(self) -> impl Iterator<Item = &'static dyn HostAdapter> {
        let other_hosts = Self::AGENTS.into_iter().filter(move |host| *host != self);
        std::iter::once(self).chain(other_hosts).map(Self::get_adapter)
    }

    /// Returns the kind of the event `name`, or `None` if no host defines that event.
    pub fn find_event_kind(self, name: &str) -> Option<EventKind> {
        let specs = self.list_payload_adapters().map(HostAdapter::get_spec);
        let mut events = specs.flat_map(|spec| spec.wired_events.iter().chain(spec.optional_events));
        events.find_map(|&(event_name, kind)| (event_name == name).then_some(kind))
    }

    /// Returns the name under which `install` registers events of `kind`, if it does.
    pub fn find_event_name(self, kind: EventKind) -> Option<&'static str> {
        self.get_spec()
            .wired_events
            .iter()
            .find_map(|&(name, event_kind)| (event_kind == kind).then_some(name))
    }
}

impl Ord for Host {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Host {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut hosts = Self::AGENTS.into_iter().chain([Self::Generic]);
        hosts
            .find(|host| host.as_str().eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("unknown host `{name}`: use {} or generic", Self::join_agent_names(", ")))
    }
}
