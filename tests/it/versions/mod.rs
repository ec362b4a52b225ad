//! `stowage upgrade` on random upstreams. `outdated` and `upgrade` have the written cases.

mod seeded;
