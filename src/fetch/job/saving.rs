//! Saves the results of a download: its records go into the store's index, and its pins into the lock file.
//!
//! A *record* describes one fetched artifact, and a *pin* fixes the content that a listed name stands for.
//! Both are queued while the download runs, and may be saved several times before it ends. A *side job* is a
//! download inside another one, which hands its pins to that one and writes no lock.

use super::{Job, Repin, Results};
use crate::fetch::login;
use crate::fetch::options::{Mode, Options};
use crate::fetch::outcome::Summary;
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::model::reference::canonical_registry;
use crate::store::{Artifact, Cause};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::sync;

impl Job {
    fn writes_lock(&self) -> bool {
        matches!(self.options.mode, Mode::Fetch | Mode::Pin) && !self.options.locked && !self.is_side_job
    }

    /// Takes the records and the pins that wait now. The sources are first asked whether those records need a
    /// login, so that none is ever in the index without its mark. Nothing is lost if the caller stops waiting.
    async fn take_unsaved(&self) -> (Vec<Artifact>, Vec<Repin>) {
        let (names, pins) = {
            let unsaved = self.unsaved.get();
            let names = Vec::from_iter(unsaved.artifacts.iter().map(login::key));
            (names, unsaved.pins[unsaved.written..].to_vec())
        };
        let answers = self.logins.ask(self.login_context(), &names).await;
        let mut artifacts = Vec::from_iter(self.unsaved.get().artifacts.drain(..names.len()));
        self.logins.settle(&self.view, &mut artifacts, &answers);
        (artifacts, pins)
    }

    /// Brings the store's index and the lock up to date. What cannot be saved stays for the next try.
    pub async fn save(&self) -> Result<()> {
        let alone = self.saving.clone().lock_owned().await;
        let (artifacts, pins) = self.take_unsaved().await;
        let unsaved = self.unsaved.clone();
        let writer = self.writer.clone();
        let reporter = self.reporter.clone();
        let borrowed = self.borrowed.clone();
        let cause = Cause::command(self.options.command.unwrap_or("download"));
        let lock = self.writes_lock().then(|| self.options.lock.clone());
        blocking(move || {
            let _alone = alone;
            let store = || match (writer, artifacts) {
                (None, _) => Ok(()),
                (Some(writer), none) if none.is_empty() => writer.flush(),
                (Some(writer), artifacts) => match writer.add(&cause, &artifacts) {
                    Ok(warnings) => {
                        for warning in warnings.iter() {
                            reporter.warn(warning);
                        }
                        Ok(())
                    }
                    Err(error) => {
                        unsaved.get().artifacts.splice(..0, artifacts);
                        Err(error)
                    }
                },
            };
            let repin = |lock: &mut Lock| {
                for repin in pins.iter() {
                    repin(lock);
                }
                // Borrowed pins belong to the locks of other list folders, and are kept out of this one.
                if !borrowed.is_empty() {
                    lock.retain(|key| !borrowed.contains(key));
                }
            };
            let Some(lock) = lock.filter(|_| !pins.is_empty()) else { return store() };
            let changed = if lock.is_held_back() {
                store()?;
                lock.edit(&lock.main, repin)?
            } else {
                // The new lock is drafted while the index is saved, but written only once that has succeeded.
                let (stored, edit) = sync::join(store, || Lock::draft(&lock.main, repin));
                stored.and(edit)?.write()?
            };
            let mut unsaved = unsaved.get();
            unsaved.written += pins.len();
            unsaved.lock_changed |= changed;
            Ok(())
        })
        .await
    }

    /// Saves for the last time, updates the locks of other list folders, and sums up the run.
    pub async fn finish(mut self, arches: &[Arch], mut errors: Vec<Error>) -> Result<Summary> {
        if let Some(first) = self.first_lock.take() {
            self.lock = first;
        }
        errors.extend(self.save().await.err());
        let unsaved = std::mem::take(&mut *self.unsaved.get());
        let mut lock_changed = unsaved.lock_changed;
        let Options { lock: files, update, mode, .. } = &self.options;
        let is_written = self.writes_lock() && files.is_single();
        if !is_written && (!unsaved.pins.is_empty() || update.0.is_some()) {
            let mut lock = self.lock.clone();
            for repin in unsaved.pins.iter() {
                repin(&mut lock);
            }
            // A dry run only reports that the lock would change. Under `--locked`, that is an error.
            if !self.writes_lock() {
                lock_changed |= lock != self.lock && *mode == Mode::DryRun;
                errors.extend(self.may_pin().err().filter(|_| lock != self.lock));
            } else {
                match files.follow(&self.lock, &lock, update) {
                    Ok(changed) => lock_changed |= changed,
                    Err(error) => errors.push(error),
                }
            }
        }
        let Results { mut outcomes, warnings, moved, mut manifest_requests } =
            std::mem::take(&mut *self.results.get());
        for (host, made) in self.client.manifest_requests() {
            *manifest_requests.entry(canonical_registry(&host)).or_default() += made;
        }
        sync::drop_aside((std::mem::take(&mut self.view.artifacts), self.lock));
        outcomes.sort_by(|left, right| {
            (left.kind, &left.name, left.arch).cmp(&(right.kind, &right.name, right.arch))
        });
        let bytes = moved.into_values().fold(0, u64::saturating_add);
        Ok(Summary {
            arches: arches.to_vec(),
            outcomes,
            bytes,
            manifest_requests,
            lock_changed,
            needs_login: self.logins.marked(),
            sboms: None,
            errors,
            warnings,
        })
    }
}
