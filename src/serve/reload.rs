//! Takes up what changes on disk while the server runs. What cannot be used leaves the old in place.

use std::sync::Arc;
use std::time::Duration;

use super::app::App;
use crate::error::Result;
use crate::fs::blocking;

const INTERVAL: Duration = Duration::from_millis(200);
/// After a failure: a damaged index may be large, and is read again each time.
const SLOW_INTERVAL: Duration = Duration::from_secs(1);

/// Calls `refresh` for ever. It returns a line for the log if it took something up.
pub fn keep_fresh(app: &Arc<App>, what: &'static str, refresh: fn(&App) -> Result<Option<String>>) {
    let app = app.clone();
    tokio::spawn(async move {
        let mut said = None;
        loop {
            app.metrics.reloaded(what, said.is_none());
            tokio::time::sleep(if said.is_none() { INTERVAL } else { SLOW_INTERVAL }).await;
            let theirs = app.clone();
            match blocking(move || refresh(&theirs)).await {
                Ok(news) => {
                    said = None;
                    news.inspect(|news| app.log.note(format_args!("{news}")));
                }
                Err(error) if said.as_ref() == Some(&error.message) => {}
                Err(error) => {
                    app.log.warn(&error, &format!("the old {what} stays in use"));
                    said = Some(error.message);
                }
            }
        }
    });
}

pub fn index(app: &App) -> Result<Option<String>> {
    let held = || crate::text::count(app.live.get().current().count(), "artifact");
    Ok(app.live.refresh()?.then(|| format!("the store has changed, and holds {}", held())))
}
