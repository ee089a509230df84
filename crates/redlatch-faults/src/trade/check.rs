//! Compares what clients were told with the books.

use std::collections::BTreeMap;

use super::books::{Books, MONEY, PER_BUYER};
use crate::check::{Rule, Violation};
use crate::history::{Event, answers};

pub fn violations(history: &[Event]) -> Vec<Violation> {
    let Some(Event::Books(books)) = history.last() else { return Vec::new() };
    let mut times = BTreeMap::<&str, usize>::new();
    books.facts.iter().for_each(|fact| *times.entry(fact).or_default() += 1);
    let wrong = answers(history).filter_map(|answer| {
        let times = times.get(&*answer.fact).copied().unwrap_or_default();
        let what = || format!("{answer:?} is in the books {times} times");
        let violation = || Violation { rule: Rule::BrokenAnswer, at: answer.at, what: what() };
        (times != usize::from(answer.stands)).then(violation)
    });
    let unbalanced = |what| Violation { rule: Rule::Unbalanced, at: u64::MAX, what };
    wrong.chain(imbalances(books).into_iter().map(unbalanced)).collect()
}

fn imbalances(books: &Books) -> Vec<String> {
    let Books { stock, bought, counts, balances, .. } = books;
    let (mut found, sold) = (books.audit.clone(), bought.values().sum::<i64>());
    if sold > *stock || *counts != (stock - sold, sold) {
        found.push(format!("the events sell {sold} of {stock}, and the counts are {counts:?}"));
    }
    if let Some(buyer) = bought.iter().find(|(_, units)| !(0..=PER_BUYER).contains(units)) {
        found.push(format!("a buyer is past the limit: {buyer:?}"));
    }
    if balances.iter().sum::<i64>() != MONEY || balances.iter().any(|balance| *balance < 0) {
        found.push(format!("the balances are {balances:?}, out of {MONEY}"));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trade::Answer;

    fn broken(stands: bool, change: impl FnOnce(&mut Books)) -> Vec<Rule> {
        let (facts, bought) = (vec!["reserved 1".into()], [("ann".into(), 2)].into());
        let mut books =
            Books { facts, stock: 5, bought, counts: (3, 2), balances: vec![MONEY], audit: vec![] };
        change(&mut books);
        let answer = Event::Answer(Answer { fact: "reserved 1".into(), stands, at: 0 });
        violations(&[answer, Event::Books(books)]).iter().map(|it| it.rule).collect()
    }

    #[test]
    fn an_answer_that_is_lost_doubled_or_contradicted_is_found() {
        assert_eq!(broken(true, |_| ()), []);
        assert_eq!(broken(false, |_| ()), [Rule::BrokenAnswer]);
        assert_eq!(broken(true, |books| books.facts.clear()), [Rule::BrokenAnswer]);
        assert_eq!(broken(true, |books| books.facts.extend_from_within(..)), [Rule::BrokenAnswer]);
    }

    #[test]
    fn stock_or_money_that_appears_is_found() {
        assert_eq!(broken(true, |books| books.counts.0 += 1), [Rule::Unbalanced]);
        assert_eq!(broken(true, |books| books.balances.push(1)), [Rule::Unbalanced]);
    }
}
