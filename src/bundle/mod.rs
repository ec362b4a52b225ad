//! Carries a store across the gap.
