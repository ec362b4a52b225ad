//! How bytes come from upstream: HTTP, the registry client, failover between sources, and a cluster's API server.

pub mod credentials;
pub mod failure;
pub mod http;
pub mod kubernetes;
pub mod registry;
