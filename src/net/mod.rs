//! How bytes come from upstream: HTTP, the registry client, and failover between sources.

pub mod credentials;
pub mod failure;
pub mod http;
pub mod registry;
