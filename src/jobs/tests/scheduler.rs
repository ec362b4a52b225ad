//! Runs the simulated hosts one at a time, by a clock that only moves when all of them wait.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};

/// Milliseconds since the simulation began.
pub type Time = u64;

enum Event {
    Wake(usize),
    /// Something that happens by itself, such as the arrival of a late request.
    Happen(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct Agenda {
    now: Time,
    /// By time, and then in the order in which they were added.
    events: BTreeMap<(Time, u64), Event>,
    added: u64,
    running: Option<usize>,
}

impl Agenda {
    fn add(&mut self, delay: Time, event: Event) {
        self.added += 1;
        self.events.insert((self.now + delay, self.added), event);
    }
}

/// The simulated clock, and whose turn it is.
#[derive(Default)]
pub struct Scheduler {
    agenda: Mutex<Agenda>,
    changed: Condvar,
}

impl Scheduler {
    pub fn now(&self) -> Time {
        self.agenda.lock().unwrap().now
    }

    pub fn later(&self, delay: Time, happen: impl FnOnce() + Send + 'static) {
        self.agenda.lock().unwrap().add(delay, Event::Happen(Box::new(happen)));
    }

    /// Lets the others run for `delay`. Only the running host may call this.
    pub fn wait(&self, host: usize, delay: Time) {
        self.agenda.lock().unwrap().add(delay, Event::Wake(host));
        self.run_next();
        self.wait_for_turn(host);
    }

    /// Runs each job on a thread of its own, as the host with its position. Returns once nothing is left to happen.
    pub fn run<Job: FnOnce() + Send>(&self, jobs: Vec<Job>) {
        /// Passes the turn on, also after a panic.
        struct Finish<'a>(&'a Scheduler);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.run_next();
            }
        }
        for host in 0..jobs.len() {
            self.agenda.lock().unwrap().add(0, Event::Wake(host));
        }
        std::thread::scope(|scope| {
            for (host, job) in jobs.into_iter().enumerate() {
                scope.spawn(move || {
                    self.wait_for_turn(host);
                    let _finish = Finish(self);
                    job();
                });
            }
            self.run_next();
        });
    }

    fn wait_for_turn(&self, host: usize) {
        let agenda = self.agenda.lock().unwrap();
        drop(self.changed.wait_while(agenda, |agenda| agenda.running != Some(host)).unwrap());
    }

    /// Goes through the agenda until a host wakes.
    fn run_next(&self) {
        loop {
            let mut agenda = self.agenda.lock().unwrap();
            let Some(((time, _), event)) = agenda.events.pop_first() else {
                agenda.running = None;
                return;
            };
            agenda.now = time;
            match event {
                Event::Wake(host) => {
                    if agenda.running.replace(host) != Some(host) {
                        self.changed.notify_all();
                    }
                    return;
                }
                Event::Happen(happen) => {
                    drop(agenda);
                    happen();
                }
            }
        }
    }
}
