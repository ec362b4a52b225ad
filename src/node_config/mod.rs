//! The files that point a node at a server.
