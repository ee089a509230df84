//! The runs, and the proof that they can fail.

use std::ops::Range;

use super::scenario::{Sabotage, Scenario, simulate};

/// `FIRST..END` or one seed, whose whole log is then printed. `scripts/simulate` sets it.
fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("REDLATCH_SEEDS") else { return 0..49 };
    let number = |text: &str| text.parse::<u64>().expect("REDLATCH_SEEDS is SEED or FIRST..END");
    match seeds.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&seeds)..number(&seeds) + 1,
    }
}

#[test]
fn every_promise_holds_through_every_fault() {
    let (seeds, mut failed) = (seeds(), Vec::new());
    for seed in seeds.clone() {
        let report = std::panic::catch_unwind(|| simulate(seed, Sabotage::None));
        let report = report.unwrap_or_else(|_| panic!("seed {seed} panicked"));
        if seeds.end - seeds.start == 1 {
            println!("{}", report.log.join("\n"));
        }
        if let Some(failure) = report.failure {
            println!("seed {seed} ({:?}): {failure}", Scenario::of(seed));
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "seeds {failed:?} fail; for one's log, run scripts/simulate SEED");
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for seed in 0..Scenario::ALL.len() as u64 {
        let first = simulate(seed, Sabotage::None);
        assert!(first == simulate(seed, Sabotage::None), "seed {seed}");
        assert!(first.log.len() > 50, "seed {seed} did next to nothing");
    }
}

/// Some run of the scenario must fail the named check, and pass without the sabotage.
fn assert_found(scenario: Scenario, check: &str, sabotage: Sabotage) {
    if let Sabotage::Lua(old, _) = sabotage {
        let directory =
            |name| std::fs::read_dir(format!("{}/lua/{name}", env!("CARGO_MANIFEST_DIR")));
        let files = ["lock", "include"].into_iter().flat_map(|name| directory(name).unwrap());
        let mut sources = files.filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok());
        assert!(
            sources.any(|source| source.contains(old)),
            "no script has this text any more: {old}"
        );
    }
    let finds = |&seed: &u64| {
        simulate(seed, sabotage).failure.is_some_and(|failure| failure.starts_with(check))
            && simulate(seed, Sabotage::None).failure.is_none()
    };
    let seed = (0..).filter(|&seed| Scenario::of(seed) == scenario).take(100).find(finds);
    println!("found by seed {}", seed.expect("some run notices"));
}

macro_rules! sabotages {
    ($($name:ident: $scenario:ident, $check:literal, $sabotage:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_found(Scenario::$scenario, $check, $sabotage);
        }
    )*};
}

sabotages! {
    a_release_without_the_owner_check_is_found: Lossy, "told",
        Sabotage::Lua("value and sub(value, 1, 39) == args[i]", "value");
    a_renewal_that_does_not_prolong_is_found: Calm, "told",
        Sabotage::Lua("call('PEXPIRE', keys[i], ttl)", "");
    a_retry_that_does_not_know_its_own_token_is_found: Alone, "outcome",
        Sabotage::Lua("if sub(value, 1, 36) == sub(text, 1, 36) then", "if false then");
    a_retry_that_does_not_prolong_is_found: Alone, "told",
        Sabotage::Lua("  holder.prolong(key, ttl)", "");
    a_deadline_that_starts_at_the_reply_is_found: Lossy, "told", Sabotage::DeadlineStart;
    a_missing_grace_period_is_found: Restarts, "exclusion",
        Sabotage::Lua("if changed + grace > now then", "if false then");
    a_semaphore_that_overlooks_its_limit_is_found: Calm, "exclusion",
        Sabotage::Lua("lock.used + h.permits <= lock.limit", "true");
    a_greatest_fence_that_is_overlooked_is_found: Redlock, "fence",
        Sabotage::Lua("math.max(micros, last_fence + 1)", "micros");
    a_newcomer_that_passes_the_queue_is_found: Calm, "order",
        Sabotage::Lua("fits and not left and queue.tail() == 0", "fits and not left");
    a_key_that_is_left_to_expire_is_found: Calm, "clean",
        Sabotage::Lua("call('DEL', KEY)", "call('DEL', KEY) call('SET', KEYS[4], 1, 'PX', 5000)");
}
