//! Gives each chart name and version one source. Other tools keep a copy for each place that lists a chart,
//! but stowage serves only one.

use std::collections::HashMap;

use super::reader::{Reader, shown};
use crate::kinds::chart::schema::Chart;
use crate::plan::list::List;
use crate::util::yaml::At;

/// The first chart of each name and version in a file.
#[derive(Default)]
pub struct ChartSources(HashMap<(String, Option<String>), At<Chart>>);

impl ChartSources {
    /// Points each chart at the source of the first chart with the same name and version.
    pub fn unify(&mut self, list: &mut List, reader: &mut Reader<'_>) {
        let mut charts: Vec<_> =
            list.components.values_mut().flat_map(|component| &mut component.charts).collect();
        charts.sort_by_key(|chart| chart.line);
        for chart in charts {
            let Some(name) = chart.name.as_deref().or(chart.reference.as_deref()) else { continue };
            let name = name.rsplit('/').next().unwrap_or(name).to_owned();
            let first = self.0.entry((name.clone(), chart.version.clone())).or_insert_with(|| chart.clone());
            if (&first.repo, &first.reference) != (&chart.repo, &chart.reference) {
                let why =
                    format!("a chart is served by its name and version, and line {} has these", first.line);
                reader.leave_out(chart.line, &format!("this source of the chart {}", shown(&name)), &why);
                chart.value = Chart { arch: chart.arch.clone(), ..first.value.clone() };
            }
        }
    }
}
