//! Finds a cycle in a graph.

use std::collections::BTreeSet;

/// The nodes of one cycle, of which the last leads to the first.
///
/// The walk has a stack of its own, since a chain may be longer than the thread's stack is deep.
pub fn cycle<T: Copy + Ord>(
    nodes: impl IntoIterator<Item = T>,
    edges: impl Fn(T) -> Vec<T>,
) -> Option<Vec<T>> {
    let mut done = BTreeSet::new();
    let mut open = BTreeSet::new();
    for start in nodes {
        let mut path = vec![(start, edges(start).into_iter())];
        open.insert(start);
        while let Some((node, rest)) = path.last_mut() {
            match rest.next() {
                None => {
                    open.remove(node);
                    done.insert(*node);
                    path.pop();
                }
                Some(next) if done.contains(&next) => {}
                Some(next) if open.insert(next) => path.push((next, edges(next).into_iter())),
                Some(next) => {
                    return Some(
                        path.iter().map(|(node, _)| *node).skip_while(|node| *node != next).collect(),
                    );
                }
            }
        }
    }
    None
}
