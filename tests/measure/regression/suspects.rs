//! Suspects on the simulated Clos fabric, from fixed seeds.

use rdmapulse::measure::verdict::Verdict;

use crate::clos::{Trial, bad_cable, bad_link, missing_nic, slow_nic, sound};

fn assert_names_only_the_culprit(trial: fn(u64, usize) -> Trial) {
    let trials: Vec<_> = (0..40).map(|seed| trial(seed, 2)).collect();
    let count = |has: fn(&Trial) -> bool| trials.iter().filter(|it| has(it)).count();
    let (found, innocent) = (count(|it| it.is_found), count(|it| it.names_innocent));
    assert!(found >= 38 && innocent == 0, "found in {found} of 40, and an innocent one named in {innocent}");
}

#[test]
fn a_nic_that_is_a_fifth_slower_is_named_among_racks_at_different_distances() {
    assert_names_only_the_culprit(slow_nic);
}

#[test]
fn one_bad_link_is_named_and_not_the_pairs_over_it() {
    assert_names_only_the_culprit(bad_link);
}

#[test]
fn switches_that_answer_from_their_loopbacks_get_no_sound_part_named() {
    assert_names_only_the_culprit(|seed, rails| bad_cable(seed, rails, 1));
    for cables in [2, 4] {
        let wrong = Vec::from_iter((0..40).filter(|&seed| bad_cable(seed, 2, cables).names_innocent));
        assert!(wrong.is_empty(), "with {cables} parallel cables, these seeds name a sound part: {wrong:?}");
    }
}

#[test]
fn a_sound_fleet_passes_and_a_nic_at_three_times_its_allowed_misses_fails() {
    for seed in 0..20 {
        assert_eq!(
            [sound(seed, 2).verdict, missing_nic(seed, 2).verdict],
            [Verdict::Pass, Verdict::Fail],
            "seed {seed}"
        );
    }
}
