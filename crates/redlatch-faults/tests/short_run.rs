//! Each fault once, and proof that the checker can fail.

use std::process::Command;

/// The exit code, the number of overlaps, and all that was printed.
fn run(arguments: &[&str]) -> (Option<i32>, u32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_redlatch-faults"));
    let output = command.arg("run").args(arguments).output().expect("the suite starts");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let overlaps = text.split_once(" overlaps,").and_then(|(it, _)| it.rsplit(' ').next());
    let overlaps = overlaps.and_then(|it| it.parse().ok());
    (output.status.code(), overlaps.unwrap_or_else(|| panic!("no summary:\n{text}")), text)
}

#[test]
fn no_fault_breaks_a_promise() {
    let (code, overlaps, text) = run(&[]);
    assert_eq!((code, overlaps), (Some(0), 0), "{text}");
}

#[test]
fn without_grace_and_confirmation_the_same_faults_give_two_holders() {
    let (code, overlaps, text) =
        run(&["--only", "single,replicated", "--settings", "grace=0&replicas=0"]);
    assert_eq!(code, Some(1), "{text}");
    assert!(overlaps > 0, "{text}");
}

#[test]
fn no_fault_loses_an_order_or_a_transfer() {
    let (code, _, text) = run(&["--trade"]);
    assert_eq!(code, Some(0), "{text}");
    assert!(text.contains("from sales and ledgers: 0 broken, 0 imbalances"), "{text}");
}

#[test]
fn without_confirmation_a_failover_loses_answers_but_no_stock_or_money_appears() {
    let (code, _, text) =
        run(&["--trade", "--only", "replicated", "--settings", "grace=0&replicas=0"]);
    assert_eq!(code, Some(1), "{text}");
    assert!(!text.contains(": 0 broken") && text.contains(" broken, 0 imbalances"), "{text}");
}
