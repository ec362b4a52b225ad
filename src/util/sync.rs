//! State that tasks share, and work that threads share.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};

/// A mutex that one thread's panic does not spoil for the others.
#[derive(Debug, Default)]
pub struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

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

    /// Returns whether any was dropped.
    pub fn retain(&self, wanted: impl Fn(&V) -> bool) -> bool {
        self.0.get().extract_if(|_, value| !wanted(value)).count() > 0
    }
}

/// Does a piece of async work once for each key, however many ask for it.
pub type Memo<K, V> = Keyed<K, tokio::sync::OnceCell<V>>;

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn once(&self, key: K, work: impl Future<Output = V>) -> V {
        self.get_or(key, Default::default).get_or_init(|| work).await.clone()
    }
}

pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Maps `items` on up to `threads` threads, which take them in order. After an error no more are
/// begun, and the earliest item's is returned.
pub fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    map: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next = AtomicUsize::new(0);
    let results = Shared::new(Vec::with_capacity(items.len()));
    let work = || {
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(result) = items.get(at).map(&map) else { break };
            if result.is_err() {
                next.fetch_max(items.len(), Ordering::Relaxed);
            }
            results.get().push((at, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // If no thread can be had, this one does all the work. The stack is as large as its own.
            let _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
        }
        work();
    });
    let mut results = std::mem::take(&mut *results.get());
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// [`try_map`], for what cannot fail.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Ok(results) = try_map(items, threads, |item| Ok::<_, Infallible>(map(item)));
    results
}

/// Frees a large value on another thread.
pub fn drop_aside(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().spawn(move || drop(value));
}

/// Runs two jobs side by side.
pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Maps a stream of items on `threads` threads, and gives the results to `take` in order, on this one.
/// No more items are in hand than there are threads, and one.
pub fn in_order<T: Send, R: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    map: impl Fn(T) -> Result<R, E> + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    if threads < 2 {
        return items.map(map).try_for_each(|result| take(result?));
    }
    // Each item's place in the queue is a channel, which its result comes through.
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
            scope.spawn(move || std::iter::from_fn(next).for_each(|(item, done)| drop(done.send(map(item)))));
        }
        places.into_iter().filter_map(|place| place.recv().ok()).try_for_each(|result| take(result?))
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
    /// It blocks, so it is not for the async threads.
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
