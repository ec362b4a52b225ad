//! Other tools keep a chart for each place that lists it. We serve one for each name and version.

use std::collections::HashMap;

use super::reader::{Reader, shown};
use crate::kinds::chart::schema::Chart;
use crate::plan::list::List;
use crate::util::yaml::At;

/// The first chart of each name and version in a file.
#[derive(Default)]
pub struct ChartSources(HashMap<(String, Option<String>), At<Chart>>);

impl ChartSources {
    /// Makes each chart come from where the first of its name and version does.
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
