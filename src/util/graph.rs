//! Finds a cycle in a graph.

use std::collections::BTreeSet;

/// Returns the nodes of one cycle, if there is any. The last node has an edge to the first.
///
/// The walk does not recurse, since a long chain would overflow the thread's stack.
pub fn cycle<T: Copy + Ord>(
    nodes: impl IntoIterator<Item = T>,
    edges: impl Fn(T) -> Vec<T>,
) -> Option<Vec<T>> {
    let mut done = BTreeSet::new();
    let mut on_path = BTreeSet::new();
    for start in nodes {
        let mut path = vec![(start, edges(start).into_iter())];
        on_path.insert(start);
        while let Some((node, rest)) = path.last_mut() {
            match rest.next() {
                None => {
                    on_path.remove(node);
                    done.insert(*node);
                    path.pop();
                }
                // Nothing that is reached from a finished node leads back to the path.
                Some(next) if done.contains(&next) => {}
                Some(next) if on_path.insert(next) => path.push((next, edges(next).into_iter())),
                // `next` is on the path already, so the path from there on is a cycle.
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
