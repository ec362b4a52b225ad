//! The state and the helpers that all the generators of one ApplicationSet share.
//!
//! An Argo CD `ApplicationSet` makes one `Application` from a template for each set of *parameters* that its
//! *generators* give. stowage runs the generators itself, to learn which images those Applications deploy. An
//! *attempt* is one try at working out what one Kubernetes resource deploys. A *problem* says why that cannot
//! be fully told, and makes `preflight` fail.

use super::parameters::{Applies, Language, Parameters};
use crate::discover::gitops::attempt::{Attempt, AttemptResult, unknown};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::{Cause, Problem};
use crate::util::error::Error;
use crate::util::yaml::Node;

const MAX_GENERATED: usize = 10_000;

/// One set of parameters from a generator.
#[derive(Clone)]
pub struct Generated {
    pub parameters: Parameters,
    /// Whether the selectors on its way are known to let it through.
    pub applies: Applies,
}

impl Generated {
    pub fn surely(parameters: Parameters) -> Self {
        Self { parameters, applies: Applies::Surely }
    }

    /// Takes one more condition into account.
    #[must_use]
    pub fn only_if(self, condition: Applies) -> Self {
        if condition == Applies::Perhaps { Self { applies: condition, ..self } } else { self }
    }
}

/// Runs the generators of one ApplicationSet.
pub struct Generation<'run, 'a> {
    pub attempt: &'run mut Attempt<'a>,
    pub set: &'run Resource,
    pub language: Language,
    /// Set when a generator could not run, since its own settings depend on a cluster that is not known.
    pub lacks_cluster: bool,
}

impl Generation<'_, '_> {
    /// Adds a generator's `values` to its parameters. A value may use the parameters, but not another value.
    pub fn with_values(&self, generator: &Node, mut parameters: Parameters) -> AttemptResult<Parameters> {
        let mut values = Parameters::new();
        for (key, value) in generator.at("values").entries() {
            let filled = self.language.fill(value.text().unwrap_or_default(), &parameters);
            let filled = filled.map_err(|error| not_filled(&format!("values.{}", key.value), &error))?;
            values.insert(key.value.clone(), filled.into());
        }
        if !values.is_empty() {
            parameters
                .extend(self.language.shape(Parameters::from_iter([("values".to_owned(), values.into())])));
        }
        Ok(parameters)
    }
}

/// Stops if a generator gives more than can be followed.
pub fn within_limit(count: usize) -> AttemptResult {
    if count > MAX_GENERATED {
        return unknown(format!("its generators give more than the limit of {MAX_GENERATED} Applications"));
    }
    Ok(())
}

/// The problem for a template that fails. The error may quote a secret, so the message only names the field.
pub fn not_filled(field: &str, error: &Error) -> Problem {
    let hint =
        "`stowage scan --render` shows why; mend it, or list what it needs by hand and waive it by name";
    Problem::new(Cause::Unknown, format!("the template in its `{field}` cannot be filled in"), hint)
        .because(error)
}
