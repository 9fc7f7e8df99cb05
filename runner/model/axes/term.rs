//! Counts that scale with the machine: `max(2, cores/2)`, `1..2*cores`.
//!
//! A suite may write such a term for any axis whose values are counts. A term is parsed first, and
//! resolved to numbers once the numbers of cores and hosts are known.

use std::ops::RangeInclusive;

use crate::base::text::Problem;

/// The most ranks, threads or processes that a term may give.
const MAX_COUNT: i64 = 10_000_000;
/// The longest text of a term, in bytes. It bounds the recursion of both parsing and evaluation.
const MAX_LENGTH: usize = 200;

/// What the names in a term stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MachineSize {
    pub cores: u32,
    pub hosts: u32,
}

/// One count, or every count from `from` to `to`.
#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    from: Expr,
    to: Option<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
enum Expr {
    Number(i64),
    Cores,
    Hosts,
    Apply(Op, Box<[Expr; 2]>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Term {
    /// Reads a term, in any letter case.
    pub fn parse(text: &str) -> Result<Term, Problem> {
        if text.len() > MAX_LENGTH {
            return Err(Problem::new(
                "this term is too long",
                format!("keep it under {MAX_LENGTH} characters"),
            ));
        }
        let text = text.to_ascii_lowercase();
        let mut parser = Parser { rest: &text };
        let from = parser.sum()?;
        let to = if parser.eat("..") {
            Some(parser.sum()?)
        } else {
            None
        };
        if !parser.rest.trim().is_empty() {
            return Err(parser.expected("an operator: + - * / or .."));
        }
        Ok(Term { from, to })
    }

    /// The counts that the term gives on a machine. A count below `min_count` is an error.
    pub fn resolve(
        &self,
        machine_size: MachineSize,
        min_count: u32,
    ) -> Result<RangeInclusive<u32>, Problem> {
        let is_literal = self.from.is_number() && self.to.as_ref().is_none_or(Expr::is_number);
        let context = if is_literal {
            String::new()
        } else {
            format!(
                " with cores = {} and hosts = {}",
                machine_size.cores, machine_size.hosts
            )
        };
        let from = self.from.count(machine_size, min_count, &context)?;
        let to = match &self.to {
            Some(to) => to.count(machine_size, min_count, &context)?,
            None => from,
        };
        if from > to {
            return Err(Problem::new(
                format!("the range {from}..{to} is empty{context}"),
                "guard its end with max()",
            ));
        }
        Ok(from..=to)
    }
}

impl Expr {
    fn is_number(&self) -> bool {
        matches!(self, Expr::Number(_))
    }

    /// Evaluates the expression, and checks that the result is in range. `context` is appended to
    /// the message of a problem.
    fn count(
        &self,
        machine_size: MachineSize,
        min_count: u32,
        context: &str,
    ) -> Result<u32, Problem> {
        let Some(count) = self.value(machine_size) else {
            return Err(Problem::new(
                format!("this term divides by zero or overflows{context}"),
                "guard it with max() or min()",
            ));
        };
        if count < min_count.into() {
            let hint = format!(
                "expected at least {min_count}; a term can be guarded with max({min_count}, ...)"
            );
            return Err(Problem::new(format!("{count} is too few{context}"), hint));
        }
        if count > MAX_COUNT {
            return Err(Problem::new(
                format!("{count} is too many{context}"),
                format!("expected at most {MAX_COUNT}"),
            ));
        }
        Ok(count as u32)
    }

    /// Evaluates the expression. Returns `None` on overflow or division by zero.
    fn value(&self, machine_size: MachineSize) -> Option<i64> {
        match self {
            Expr::Number(number) => Some(*number),
            Expr::Cores => Some(machine_size.cores.into()),
            Expr::Hosts => Some(machine_size.hosts.into()),
            Expr::Apply(op, sides) => {
                let left = sides[0].value(machine_size)?;
                let right = sides[1].value(machine_size)?;
                match op {
                    Op::Add => left.checked_add(right),
                    Op::Subtract => left.checked_sub(right),
                    Op::Multiply => left.checked_mul(right),
                    Op::Divide => left.checked_div(right),
                    Op::Min => Some(left.min(right)),
                    Op::Max => Some(left.max(right)),
                }
            }
        }
    }
}

/// A recursive-descent parser, which skips white space before each token.
struct Parser<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Consumes `token` if it comes next, and says whether it did.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Consumes `token`, which must come next.
    fn require(&mut self, token: &str) -> Result<(), Problem> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

    /// Consumes and returns the longest run of wanted characters, which may be empty.
    fn take_while(&mut self, is_wanted: fn(&char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest.find(|c| !is_wanted(&c)).unwrap_or(rest.len());
        self.rest = &rest[end..];
        &rest[..end]
    }

    /// The problem that `what` should have come next.
    fn expected(&self, what: &str) -> Problem {
        let message = match self.rest.trim() {
            "" => "this term ends too soon".to_owned(),
            rest => format!("cannot read this term from {rest:?} on"),
        };
        Problem::new(message, format!("expected {what}"))
    }

    /// Parses operands that are joined by any of `ops`, which associate to the left.
    fn chain(
        &mut self,
        ops: &[(&str, Op)],
        operand: fn(&mut Self) -> Result<Expr, Problem>,
    ) -> Result<Expr, Problem> {
        let mut expr = operand(self)?;
        while let Some((_, op)) = ops.iter().find(|(token, _)| self.eat(token)) {
            let right = operand(self)?;
            expr = Expr::Apply(*op, Box::new([expr, right]));
        }
        Ok(expr)
    }

    fn sum(&mut self) -> Result<Expr, Problem> {
        self.chain(&[("+", Op::Add), ("-", Op::Subtract)], Parser::product)
    }

    fn product(&mut self) -> Result<Expr, Problem> {
        self.chain(&[("*", Op::Multiply), ("/", Op::Divide)], Parser::atom)
    }

    /// Parses a sum in brackets, or several sums that are joined by the given operators. The comma
    /// between the arguments of `min` or `max` is treated as such an operator.
    fn bracketed(&mut self, joined_by: &[(&str, Op)]) -> Result<Expr, Problem> {
        self.require("(")?;
        let expr = self.chain(joined_by, Parser::sum)?;
        self.require(")")?;
        Ok(expr)
    }

    /// Parses a number, a name, a call of `min` or `max`, or a sum in brackets.
    fn atom(&mut self) -> Result<Expr, Problem> {
        let sign = if self.eat("-") { "-" } else { "" };
        let digits = self.take_while(char::is_ascii_digit);
        if !digits.is_empty() || !sign.is_empty() {
            return match format!("{sign}{digits}").parse() {
                Ok(number) => Ok(Expr::Number(number)),
                Err(_) => Err(self.expected("a number that fits in 64 bits")),
            };
        }
        match self.take_while(char::is_ascii_alphabetic) {
            "cores" => Ok(Expr::Cores),
            "hosts" => Ok(Expr::Hosts),
            "min" => self.bracketed(&[(",", Op::Min)]),
            "max" => self.bracketed(&[(",", Op::Max)]),
            "" if self.rest.starts_with('(') => self.bracketed(&[]),
            "" => Err(self.expected("a number, cores, hosts, min() or max()")),
            name => Err(Problem::unknown(
                "name",
                name,
                ["cores", "hosts", "min", "max"],
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn counts(text: &str) -> Result<Vec<u32>, Problem> {
        Ok(Term::parse(text)?
            .resolve(MachineSize { cores: 6, hosts: 3 }, 1)?
            .collect())
    }

    #[test]
    fn terms_follow_the_rules_of_arithmetic() {
        assert_eq!(counts("max(2, cores/4)").unwrap(), [2]);
        assert_eq!(counts("2 + CORES*hosts - 1").unwrap(), [19]);
        assert_eq!(counts("min(9, (cores+1)*2, 8)").unwrap(), [8]);
        assert_eq!(counts("cores-1..cores+1").unwrap(), [5, 6, 7]);
    }

    #[test]
    fn a_term_that_gives_no_count_says_why() {
        assert_eq!(counts("core").unwrap_err().hint, "did you mean \"cores\"?");
        assert!(counts("cores/8").unwrap_err().message.contains("cores = 6"));
        for text in [
            "1/(cores-6)",
            "4..2",
            "2.5",
            "max(1",
            "",
            "-1",
            "99999999999999999999",
        ] {
            assert!(counts(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn products_bind_before_sums(a in 1u32..99, b in 1u32..99, c in 1u32..99) {
            prop_assert_eq!(counts(&format!("{a}+{b}*cores/{c}")).unwrap(), [a + b * 6 / c]);
        }

        #[test]
        fn any_text_is_some_counts_or_a_problem(text in r"([0-9]{1,2}|cores|hosts|min\(|max\(|\.\.|[-+*/(), é]){0,9}") {
            match counts(&text) {
                Ok(counts) => prop_assert!(counts[0] >= 1),
                Err(problem) => prop_assert!(!problem.hint.is_empty()),
            }
        }
    }
}
