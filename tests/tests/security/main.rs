//! TLS, logins, ACLs, quotas and limits, as clients and operators meet them. Read `fixture` first.

mod access;
mod acls;
mod audit;
mod capacity;
mod files;
mod fixture;
mod guarded;
mod limits;
mod login;
mod nodes;
mod quota_admin;
mod quotas;
mod reload;
mod rights;
mod scram;
mod settings;
mod strangers;
mod tls;
mod transport;
