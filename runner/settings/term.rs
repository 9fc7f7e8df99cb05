//! Counts that scale with the machine: `max(2, cores/2)`, `1..2*cores`.

use crate::text::Problem;

/// The most ranks, threads or processes that a term may give.
const MAX_COUNT: i64 = 10_000_000;
/// Bounds the recursion of both parsing and evaluation.
const MAX_LENGTH: usize = 200;

/// What the names in a term stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scale {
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

    /// Its counts on a machine. None is below `least`.
    pub fn resolve(
        &self,
        scale: Scale,
        least: u32,
    ) -> Result<std::ops::RangeInclusive<u32>, Problem> {
        let here = if self.from.is_number() && self.to.as_ref().is_none_or(Expr::is_number) {
            String::new()
        } else {
            format!(" with cores = {} and hosts = {}", scale.cores, scale.hosts)
        };
        let count = |expr: &Expr| match expr.value(scale) {
            None => Err(Problem::new(
                format!("this term divides by zero or overflows{here}"),
                "guard it with max() or min()",
            )),
            Some(count) if count < least.into() => Err(Problem::new(
                format!("{count} is too few{here}"),
                format!("expected at least {least}; a term can be guarded with max({least}, ...)"),
            )),
            Some(count) if count > MAX_COUNT => Err(Problem::new(
                format!("{count} is too many{here}"),
                format!("expected at most {MAX_COUNT}"),
            )),
            Some(count) => Ok(count as u32),
        };
        let (from, to) = (
            count(&self.from)?,
            count(self.to.as_ref().unwrap_or(&self.from))?,
        );
        if from > to {
            return Err(Problem::new(
                format!("the range {from}..{to} is empty{here}"),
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

    fn value(&self, scale: Scale) -> Option<i64> {
        match self {
            Expr::Number(number) => Some(*number),
            Expr::Cores => Some(scale.cores.into()),
            Expr::Hosts => Some(scale.hosts.into()),
            Expr::Apply(op, sides) => {
                let (a, b) = (sides[0].value(scale)?, sides[1].value(scale)?);
                match op {
                    Op::Add => a.checked_add(b),
                    Op::Subtract => a.checked_sub(b),
                    Op::Multiply => a.checked_mul(b),
                    Op::Divide => a.checked_div(b),
                    Op::Min => Some(a.min(b)),
                    Op::Max => Some(a.max(b)),
                }
            }
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn need(&mut self, token: &str) -> Result<(), Problem> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

    fn take(&mut self, wanted: fn(&char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let (taken, rest) = rest.split_at(rest.find(|c| !wanted(&c)).unwrap_or(rest.len()));
        self.rest = rest;
        taken
    }

    fn expected(&self, what: &str) -> Problem {
        let message = match self.rest.trim() {
            "" => "this term ends too soon".to_owned(),
            rest => format!("cannot read this term from {rest:?} on"),
        };
        Problem::new(message, format!("expected {what}"))
    }

    /// Operands joined from the left by any of these operators.
    fn chain(
        &mut self,
        ops: &[(&str, Op)],
        operand: fn(&mut Self) -> Result<Expr, Problem>,
    ) -> Result<Expr, Problem> {
        let mut expr = operand(self)?;
        while let Some((_, op)) = ops.iter().find(|(token, _)| self.eat(token)) {
            expr = Expr::Apply(*op, Box::new([expr, operand(self)?]));
        }
        Ok(expr)
    }

    fn sum(&mut self) -> Result<Expr, Problem> {
        self.chain(&[("+", Op::Add), ("-", Op::Subtract)], |parser| {
            parser.chain(&[("*", Op::Multiply), ("/", Op::Divide)], Parser::atom)
        })
    }

    /// What stands in brackets; several things only if an operator joins them.
    fn bracketed(&mut self, joined_by: &[(&str, Op)]) -> Result<Expr, Problem> {
        self.need("(")?;
        let expr = self.chain(joined_by, Parser::sum)?;
        self.need(")").map(|()| expr)
    }

    fn atom(&mut self) -> Result<Expr, Problem> {
        let sign = if self.eat("-") { "-" } else { "" };
        let digits = self.take(char::is_ascii_digit);
        if !digits.is_empty() || !sign.is_empty() {
            return format!("{sign}{digits}")
                .parse()
                .map(Expr::Number)
                .map_err(|_| self.expected("a number that fits in 64 bits"));
        }
        match self.take(char::is_ascii_alphabetic) {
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
            .resolve(Scale { cores: 6, hosts: 3 }, 1)?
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
