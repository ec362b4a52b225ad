//! The server's background tasks. They reload the index, the certificate, the htpasswd file and the access
//! file when those change, and do periodic chores. If a new index or certificate cannot be used, the old one
//! stays. An old password or right never does.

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

/// What is read again when it changes.
#[derive(Clone, Copy)]
enum Reloaded {
    Index,
    Certificate,
    Passwords,
    Rights,
}

impl Reloaded {
    /// Its name in the metrics.
    fn label(self) -> &'static str {
        match self {
            Self::Index => "index",
            Self::Certificate => "certificate",
            Self::Passwords => "htpasswd",
            Self::Rights => "access",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Index | Self::Certificate | Self::Passwords => self.label(),
            Self::Rights => "access file",
        }
    }

    /// What the server does while the newest version has a mistake.
    fn meanwhile(self, app: &App) -> &'static str {
        match self {
            Self::Index if app.live.get().stamp.is_none() => "still waiting for the store",
            Self::Index => "the old index stays in use",
            Self::Certificate => "the old certificate stays in use",
            Self::Passwords => "only users with a sound line can sign in",
            Self::Rights => {
                "until it is mended, nobody may write, and only users with a sound entry may read"
            }
        }
    }

    /// How long to wait after a failure. Taking a right away must not wait because another line is bad.
    fn retry_interval(self) -> Duration {
        match self {
            Self::Index | Self::Certificate => SLOW_INTERVAL,
            Self::Passwords | Self::Rights => INTERVAL,
        }
    }
}

/// Starts the reload tasks, and those that save the misses, write the journal of recent pushes into the
/// index, and expire idle uploads.
pub fn start(app: &Arc<App>) {
    keep_fresh(app, Reloaded::Index, if app.store.is_remote() { BUCKET_INTERVAL } else { INTERVAL }, index);
    if app.tls.is_some() {
        count_expiry(app);
        keep_fresh(app, Reloaded::Certificate, INTERVAL, certificate);
    }
    if app.access.passwords.is_some() {
        keep_fresh(app, Reloaded::Passwords, INTERVAL, users);
    }
    if app.access.has_file() {
        keep_fresh(app, Reloaded::Rights, INTERVAL, rights);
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
    what: Reloaded,
    interval: Duration,
    refresh: fn(&App) -> Result<Option<String>>,
) {
    let app = app.clone();
    tokio::spawn(async move {
        let mut last_error = None;
        loop {
            app.metrics.reloaded(what.label(), last_error.is_none());
            tokio::time::sleep(if last_error.is_none() { interval } else { what.retry_interval() }).await;
            let shared = app.clone();
            match blocking(move || refresh(&shared)).await {
                Ok(news) => {
                    last_error
                        .take()
                        .inspect(|_| app.log.note(format_args!("the {} can be read again", what.noun())));
                    news.inspect(|news| app.log.note(format_args!("{news}")));
                }
                Err(error) if last_error.as_ref() == Some(&error.message) => {}
                Err(error) => {
                    app.log.warn(&error, what.meanwhile(&app));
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
    if !app.live.refresh()? {
        return Ok(None);
    }
    app.announce_withheld();
    Ok(Some(format!("the store has changed, and holds {}", held())))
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
    let Some(passwords) = &app.access.passwords else { return Ok(None) };
    Ok(passwords
        .refresh()?
        .map(|users| format!("the htpasswd file has changed, and has {}", count(users, "user"))))
}

fn rights(app: &App) -> Result<Option<String>> {
    let users = app.access.refresh_file()?;
    Ok(users.map(|users| format!("the access file has changed, and has {}", count(users, "user"))))
}
