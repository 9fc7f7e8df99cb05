//! Host files. The syntaxes of Open MPI, MPICH and the batch systems do not clash, so one reader
//! takes them all, and one file serves every MPI of a suite.

use super::{Host, HostList, parse_slots, shortened, split_slots};

/// An error comes with the number of its line.
pub fn parse(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let mut list = HostList::default();
    let text = text.trim_start_matches('\u{feff}');
    for (index, line) in text.lines().enumerate() {
        for line in line.split('\r') {
            read_line(line, &mut list).map_err(|cause| (index + 1, cause))?;
        }
    }
    Ok(list.hosts)
}

fn read_line(line: &str, list: &mut HostList) -> Result<(), String> {
    let line = line.split('#').next().unwrap_or_default();
    // Open MPI allows spaces around the sign.
    let spaced = line.replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let Some((first, attributes)) = words.split_first() else { return Ok(()) };
    let (name, mut slots) = split_slots(first)?;
    let mut most = None;
    for attribute in attributes.chunks(3) {
        let &[key, "=", value] = attribute else {
            return Err(format!("unexpected {:?} after the host's name", shortened(attribute[0])));
        };
        match key.to_ascii_lowercase().replace('_', "-").as_str() {
            "slots" | "cpu" | "count" if slots.is_some() => return Err("the slots are given twice".into()),
            "slots" | "cpu" | "count" => slots = Some(parse_slots(value)?),
            "max-slots" | "slots-max" | "max-cpu" | "cpu-max" | "max-count" | "count-max" => {
                most = Some(parse_slots(value)?);
            }
            // Each launcher gets hosts and slots alone, so anything else would be dropped unseen.
            _ => return Err(format!("{:?} is not supported: only slots and max-slots are", shortened(key))),
        }
    }
    if let (Some(slots), Some(most)) = (slots, most)
        && slots > most
    {
        return Err(format!("{slots} slots are more than max-slots={most}"));
    }
    list.add(name, slots.or(most))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::tests::summary;
    use super::*;

    #[test]
    fn repeated_hosts_in_a_node_file_count_as_slots() {
        assert_eq!(summary(&parse("a\nb\na\nb\na\nc").unwrap()), "a:3 b:2 c");
    }

    #[test]
    fn comments_mix_with_the_syntaxes_of_both_mpis() {
        let text =
            "\u{feff}# rack 1\r\na slots=4 max_slots=8 # new\r\n\r\n\tb:2\r\nc slots = 3\r\nd max-slots=6";
        assert_eq!(summary(&parse(text).unwrap()), "a:4 b:2 c:3 d:6");
    }

    #[test]
    fn a_bad_line_is_named_with_its_cause() {
        for (line, cause) in [
            ("b slot=4", "\"slot\" is not supported"),
            ("b slots=0", "not a number of slots"),
            ("b:many", "not a number of slots"),
            ("b c", "unexpected \"c\""),
            ("b:2 slots=2", "twice"),
            ("b slots=4 max-slots=2", "more than max-slots"),
            ("-v", "not a host name"),
            ("a:4294967295", "too many slots"),
        ] {
            let (number, error) = parse(&format!("a\n{line}\n")).unwrap_err();
            assert!(number == 2 && error.contains(cause), "{line}: {number}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_three_syntaxes_give_the_same_hosts(
            hosts in prop::collection::vec(("[a-z][a-z0-9.-]{0,3}", 2..6usize), 0..8)
        ) {
            let file = |line: fn(&str, usize) -> String| {
                parse(&hosts.iter().map(|(name, slots)| line(name, *slots)).collect::<String>()).unwrap()
            };
            let open_mpi = file(|name, slots| format!("{name} slots={slots}\n"));
            prop_assert_eq!(&open_mpi, &file(|name, slots| format!("{name}:{slots}\n")));
            prop_assert_eq!(&open_mpi, &file(|name, slots| format!("{name}\n").repeat(slots)));
            let total: usize = open_mpi.iter().map(|host| host.slots.unwrap() as usize).sum();
            prop_assert_eq!(total, hosts.iter().map(|host| host.1).sum::<usize>());
        }

        #[test]
        fn whatever_is_accepted_needs_no_quoting(text in "([a-c:=@;$'# -]|slots|1|\n){0,12}") {
            for host in parse(&text).unwrap_or_default() {
                prop_assert!(!host.name.starts_with('-') && !host.name.contains([';', '$', '\'', ' ', '=']));
            }
        }
    }
}
