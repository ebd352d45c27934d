//! Who probes whom when a set of nodes is probed on demand.

use std::collections::BTreeSet;

/// In a set of up to twice this many and one, every two nodes have a pair.
const SMALL_FANOUT: usize = 8;
/// A node is checked against this many of the known good ones.
const REFERENCES: usize = 4;

/// How many places ahead in the list each node's peers are. Near ones tend to share its leaf, and far ones not to.
fn steps(count: usize) -> Vec<usize> {
    if count <= 2 * SMALL_FANOUT + 1 {
        (1..count.min(SMALL_FANOUT + 1)).collect()
    } else {
        vec![1, 2, count / 4 + 1, (count - 1) / 2]
    }
}

fn among(first: usize, count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count)
        .flat_map(move |from| steps(count).into_iter().map(move |step| (first + from, first + (from + step) % count)))
}

/// For each node, the nodes that it probes. The first `checked` are under test, and `good` known good ones follow them.
/// Those probe each other too, which gives like pairs and shows a fault of their own.
pub fn plan(checked: usize, good: usize) -> Vec<Vec<usize>> {
    let mut pairs = BTreeSet::new();
    if good == 0 {
        pairs.extend(among(0, checked));
    } else {
        let used = good.min(REFERENCES * checked.max(2));
        pairs.extend(among(checked, used));
        for (node, turn) in (0..checked).flat_map(|node| (0..REFERENCES).map(move |turn| (node, turn))) {
            let reference = checked + (node * REFERENCES + turn) % used;
            pairs.insert((node, reference));
            // Both directions, as long as that does not crowd the references.
            pairs.extend((checked <= 2 * used).then_some((reference, node)));
        }
    }
    let mut peers = vec![Vec::new(); checked + good];
    pairs.into_iter().for_each(|(from, to)| peers[from].push(to));
    peers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn neighbours(plan: &[Vec<usize>], node: usize) -> BTreeSet<usize> {
        (0..plan.len()).filter(|&other| plan[node].contains(&other) || plan[other].contains(&node)).collect()
    }

    #[test]
    fn a_small_set_has_all_pairs_and_a_large_one_eight_peers_for_each_node() {
        for count in 2..200 {
            let plan = plan(count, 0);
            for node in 0..count {
                assert_eq!(neighbours(&plan, node).len(), if count <= 17 { count - 1 } else { 8 }, "{node} of {count}");
                assert!(!plan[node].contains(&node) && plan[node].len() <= 8);
            }
        }
    }

    #[test]
    fn checked_nodes_meet_only_good_ones_and_no_daemon_is_asked_too_much() {
        for (checked, good) in [(1, 1), (1, 3), (1, 500), (3, 8), (100, 4), (40, 40)] {
            let plan = plan(checked, good);
            for node in 0..checked {
                let met = neighbours(&plan, node);
                assert!(met.len() == good.min(4) && met.iter().all(|&other| other >= checked), "{checked}, {good}");
            }
            assert!(plan.iter().all(|peers| peers.len() <= 16));
        }
    }
}
