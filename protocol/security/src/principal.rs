//! Who a connection has proved to be.

use std::fmt;
use std::sync::Arc;

const USER: &str = "User:";

/// A user, in the form that ACLs and `super.users` have: `User:alice`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Principal {
        Principal(format!("{USER}{name}").into())
    }

    /// Whoever has shown neither a certificate nor a login.
    pub fn anonymous() -> Principal {
        Principal::user("ANONYMOUS")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without the type, as quotas have it.
    pub fn name(&self) -> &str {
        &self.0[USER.len()..]
    }
}

/// A client chooses its name, so control characters are escaped.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_debug().fmt(f)
    }
}
