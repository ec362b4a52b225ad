//! The server's background tasks. They reload the index, the certificate and the htpasswd file when those
//! change, and do periodic chores. If a new version cannot be used, the old one stays.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::App;
use crate::util::error::Result;
use crate::util::fs::blocking;
use crate::util::wording::count;

const INTERVAL: Duration = Duration::from_millis(200);
const BUCKET_INTERVAL: Duration = Duration::from_millis(500);
/// The interval after a failure. A damaged index may be large, and is read again each time.
const SLOW_INTERVAL: Duration = Duration::from_secs(1);

/// Starts the reload tasks, and those that save the misses, write the journal of recent pushes into the
/// index, and expire idle uploads.
pub fn start(app: &Arc<App>) {
    keep_fresh(app, "index", if app.store.is_remote() { BUCKET_INTERVAL } else { INTERVAL }, index);
    if app.tls.is_some() {
        count_expiry(app);
        keep_fresh(app, "certificate", INTERVAL, certificate);
    }
    if app.access.is_some() {
        keep_fresh(app, "htpasswd", INTERVAL, users);
    }
    let saver = app.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            let app = saver.clone();
            let _ = tokio::task::spawn_blocking(move || app.misses.save(&app.log)).await;
        }
    });
    let folder = app.clone();
    tokio::spawn(async move {
        while let Some(pushes) = &folder.pushes {
            tokio::time::sleep(INTERVAL).await;
            if let Err(error) = pushes.fold(&folder.live, false).await {
                folder.log.warn(&error, "the last pushes stay in the store's journal");
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
        }
    });
    let app = app.clone();
    tokio::spawn(async move {
        while let Some(pushes) = &app.pushes {
            tokio::time::sleep(Duration::from_secs(10)).await;
            pushes.expire(Instant::now());
        }
    });
}

/// Starts a task that calls `refresh` at each interval. `refresh` returns a line for the log if it loaded
/// something new. A repeated error is logged once.
fn keep_fresh(
    app: &Arc<App>,
    what: &'static str,
    interval: Duration,
    refresh: fn(&App) -> Result<Option<String>>,
) {
    let app = app.clone();
    tokio::spawn(async move {
        let mut last_error = None;
        loop {
            app.metrics.reloaded(what, last_error.is_none());
            tokio::time::sleep(if last_error.is_none() { interval } else { SLOW_INTERVAL }).await;
            let shared = app.clone();
            match blocking(move || refresh(&shared)).await {
                Ok(news) => {
                    last_error.take().inspect(|_| app.log.note(format_args!("the {what} can be read again")));
                    news.inspect(|news| app.log.note(format_args!("{news}")));
                }
                Err(error) if last_error.as_ref() == Some(&error.message) => {}
                Err(error) => {
                    let is_waiting = what == "index" && app.live.get().stamp.is_none();
                    let kept = format!("the old {what} stays in use");
                    app.log.warn(&error, if is_waiting { "still waiting for the store" } else { &kept });
                    last_error = Some(error.message);
                }
            }
        }
    });
}

/// Reloads the index now, so that it has all that was committed before this call. Calls that wait together
/// share one reload.
pub async fn look_now(app: &Arc<App>) {
    let called = Instant::now();
    let mut looked = app.last_reload_for_miss.lock().await;
    // A reload that began after this call has seen all that the call must see.
    if *looked <= called && app.store.outage().is_none() {
        let begun = Instant::now();
        let shared = app.clone();
        // A failure is ignored here, since the periodic reload reports it.
        if let Ok(Some(news)) = blocking(move || index(&shared)).await {
            app.log.note(format_args!("{news}"));
        }
        *looked = begun;
    }
}

fn index(app: &App) -> Result<Option<String>> {
    let held = || count(app.live.get().current().count(), "artifact");
    Ok(app.live.refresh()?.then(|| format!("the store has changed, and holds {}", held())))
}

fn certificate(app: &App) -> Result<Option<String>> {
    let Some((source, pair)) = &app.tls else { return Ok(None) };
    let Some(new) = source.next(&pair.load_full())? else { return Ok(None) };
    let news = format!("a new certificate is in use, valid until {}", new.certificate.not_after.date());
    pair.store(Arc::new(new));
    count_expiry(app);
    Ok(Some(news))
}

/// Puts the certificates' expiry times into the metrics.
fn count_expiry(app: &App) {
    let Some(pair) = app.tls.as_ref().map(|(_, pair)| pair.load()) else { return };
    app.metrics.expires("server", pair.certificate.expiry());
    if let Some(ca) = &pair.ca {
        app.metrics.expires("ca", ca.expiry());
    }
}

fn users(app: &App) -> Result<Option<String>> {
    let Some(access) = &app.access else { return Ok(None) };
    Ok(access
        .refresh()?
        .map(|users| format!("the htpasswd file has changed, and has {}", count(users, "user"))))
}
