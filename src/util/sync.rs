//! State that tasks share, and work that threads share.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};

use rayon::iter::{ParallelBridge, ParallelIterator};

/// A mutex that ignores poisoning, so one thread's panic does not make the others panic.
#[derive(Debug, Default)]
pub struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks the mutex, unless that would have to wait.
    pub fn try_get(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    /// Locks the mutex.
    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One value for each key, made on first use.
pub struct Keyed<K, V>(Shared<HashMap<K, Arc<V>>>);

impl<K, V> Default for Keyed<K, V> {
    fn default() -> Self {
        Self(Shared::default())
    }
}

impl<K: Eq + Hash, V> Keyed<K, V> {
    pub fn get_or(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        self.0.get().entry(key).or_insert_with(|| Arc::new(make())).clone()
    }

    /// Drops the values that are not `wanted`. Returns whether any was dropped.
    pub fn retain(&self, wanted: impl Fn(&V) -> bool) -> bool {
        self.0.get().extract_if(|_, value| !wanted(value)).count() > 0
    }
}

/// Does a piece of async work once for each key, and gives its result to every caller.
pub type Memo<K, V> = Keyed<K, tokio::sync::OnceCell<V>>;

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn once(&self, key: K, work: impl Future<Output = V>) -> V {
        self.get_or(key, Default::default).get_or_init(|| work).await.clone()
    }
}

/// How many threads this process can run at once.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Maps `items` on up to `threads` threads, which take the items in order. After an error no more
/// items are begun, and the error of the earliest item is returned.
///
/// Each call has a pool of its own, because `map` may block on a disk or a bucket, and `threads` is
/// often a limit on memory or on requests.
pub fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    map: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let threads = threads.min(items.len());
    if threads < 2 {
        return items.iter().map(map).collect();
    }
    let has_failed = AtomicBool::new(false);
    let map_numbered = |(position, item)| {
        let result = map(item);
        if result.is_err() {
            has_failed.store(true, Ordering::Relaxed);
        }
        (position, result)
    };
    let numbered = items.iter().enumerate().take_while(|_| !has_failed.load(Ordering::Relaxed));
    let Ok(mut results) = in_pool(threads, || numbered.par_bridge().map(map_numbered).collect::<Vec<_>>())
    else {
        // The system would not start the threads, so this thread does all the work.
        return items.iter().map(map).collect();
    };
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs `work` in a new rayon pool, whose threads log to wherever the calling thread does.
fn in_pool<R: Send>(
    threads: usize,
    work: impl FnOnce() -> R + Send,
) -> Result<R, rayon::ThreadPoolBuildError> {
    /// As large as the main thread's stack, so that an item may recurse as deeply on any thread.
    const STACK_SIZE: usize = 8 << 20;
    let log = tracing::dispatcher::get_default(Clone::clone);
    rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE).build_scoped(
        |thread| tracing::dispatcher::with_default(&log, || thread.run()),
        |pool| match rayon::current_thread_index() {
            None => pool.install(work),
            // A rayon thread that waits in `install` takes up other items of its own pool meanwhile, and
            // deadlocks if one needs a lock that it holds. So a plain thread does the waiting.
            Some(_) => join(|| (), || pool.install(work)).1,
        },
    )
}

/// Like [`try_map`], for a `map` that cannot fail.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Ok(results) = try_map(items, threads, |item| Ok::<_, Infallible>(map(item)));
    results
}

/// Frees a large value on another thread.
pub fn drop_aside(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().spawn(move || drop(value));
}

/// Runs `first` on this thread and `second` on a new one. Unlike with `rayon::join`, `first` need not be
/// `Send`.
pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Maps a stream of items on `threads` threads, and passes the results to `take` in order, on this thread.
///
/// At most `threads + 1` items are in memory at once. rayon has no adapter that is both ordered and
/// bounded.
pub fn in_order<T: Send, R: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    map: impl Fn(T) -> Result<R, E> + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    if threads < 2 {
        return items.map(map).try_for_each(|result| take(result?));
    }
    // Each item gets a channel for its result. The receivers queue up in the order of the items.
    let (queue, places) = mpsc::sync_channel(threads - 1);
    let source = Shared::new(items.fuse());
    let source = &source;
    let map = &map;
    std::thread::scope(move |scope| {
        for queue in vec![queue; threads] {
            let next = move || {
                let mut items = source.get();
                let (done, place) = mpsc::sync_channel(1);
                let item = items.next()?;
                queue.send(place).ok().map(|()| (item, done))
            };
            scope.spawn(move || {
                while let Some((item, done)) = next() {
                    // The receiver is gone if an earlier item has failed.
                    let _ = done.send(map(item));
                }
            });
        }
        for result in places.into_iter().filter_map(|place| place.recv().ok()) {
            take(result?)?;
        }
        Ok(())
    })
}

/// A value made on first use, by one caller while the others wait. A failure is not kept.
pub struct Lazy<T>(Shared<Option<Arc<T>>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Shared::default())
    }
}

impl<T> Lazy<T> {
    /// Returns the value, and makes it first if there is none. This blocks, so do not call it on an async
    /// thread.
    pub fn get_or_try<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        self.get_unless(|_| false, make)
    }

    /// Like [`Lazy::get_or_try`], but a value that is `stale` is made again.
    pub fn get_unless<E>(
        &self,
        stale: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let mut held = self.0.get();
        match held.as_ref().filter(|value| !stale(value)) {
            Some(value) => Ok(value.clone()),
            None => Ok(held.insert(Arc::new(make()?)).clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn results_keep_their_order_and_the_earliest_error_wins() {
        let numbers = Vec::from_iter(0..1000);
        assert_eq!(map(&numbers, 4, |number| *number), numbers);
        let fail_from_500 = |number: &i32| if *number < 500 { Ok(()) } else { Err(*number) };
        assert_eq!(try_map(&numbers, 4, fail_from_500), Err(500));
    }

    #[test]
    fn no_item_is_begun_after_an_error() {
        let begun = AtomicUsize::new(0);
        let fail = |_: &u8| Err::<(), _>(begun.fetch_add(1, Ordering::SeqCst));
        assert!(try_map(&[0; 1000], 4, fail).is_err());
        assert!(begun.into_inner() <= 4);
    }

    #[test]
    fn items_that_block_get_all_the_threads_however_few_the_cores() {
        const THREADS: usize = 24;
        let begun = AtomicUsize::new(0);
        let deadline = Instant::now() + Duration::from_secs(30);
        let meets_the_others = |_: &u8| {
            begun.fetch_add(1, Ordering::SeqCst);
            while begun.load(Ordering::SeqCst) < THREADS && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            begun.load(Ordering::SeqCst) == THREADS
        };
        // Half of the threads belong to each of two nested calls.
        let met = map(&[0; 2], 2, |_| map(&[0; THREADS / 2], THREADS / 2, meets_the_others));
        assert_eq!(met.concat(), [true; THREADS]);
    }

    #[test]
    fn an_item_may_hold_a_lock_while_it_maps() {
        let lock = Shared::new(());
        let sums = map(&[0; 64], 4, |_| {
            let _held = lock.get();
            map(&[1, 2, 3], 3, |number| *number).iter().sum::<i32>()
        });
        assert_eq!(sums, [6; 64]);
    }

    #[test]
    fn the_threads_log_where_the_caller_does() {
        use tracing_subscriber::fmt::Subscriber;
        let has_log = |_: &u8| tracing::dispatcher::get_default(|log| log.is::<Subscriber>());
        let found = tracing::subscriber::with_default(Subscriber::new(), || map(&[0; 8], 4, has_log));
        assert_eq!(found, [true; 8]);
    }
}
