//! Parses host files. The syntaxes of Open MPI, MPICH and the batch systems do not clash, so one
//! reader takes them all, and one file serves every MPI of a suite.

use std::net::Ipv4Addr;

use super::{Host, HostError, HostList, expand_entry, parse_slots_or_zero, refuse_ipv6, shortened};

/// What a line says after its names.
#[derive(Default)]
struct Attributes {
    slots: Option<u32>,
    max_slots: Option<u32>,
}

/// Parses the text of a host file. An error comes with the number of its line.
pub fn parse(text: &str) -> Result<Vec<Host>, (usize, HostError)> {
    let mut list = HostList::default();
    let text = text.trim_start_matches('\u{feff}');
    for (index, line) in text.lines().enumerate() {
        for line in line.split('\r') {
            read_line(line, &mut list).map_err(|cause| (index + 1, cause))?;
        }
    }
    Ok(list.hosts)
}

fn read_line(line: &str, list: &mut HostList) -> Result<(), HostError> {
    let without_comment = line.split('#').next().unwrap_or_default();
    // Open MPI allows spaces around the equals sign, so the sign is always made a word of its own.
    let spaced = without_comment.replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let Some(first) = words.first() else {
        return Ok(());
    };
    refuse_ipv6(first)?;
    let (names, rest) = words.split_at(entry_length(&words));
    let Attributes { slots, max_slots } = read_after_names(first, rest)?;
    for (name, own_slots) in expand_entry(&names.concat())? {
        if is_number(&name) {
            return Err(HostError::Name {
                word: name,
                reason: "is a number, and no host; slots follow a name as `NAME:N`",
            });
        }
        if own_slots.is_some() && slots.is_some() {
            return Err(HostError::Slots("the slots are given twice".into()));
        }
        let slots = own_slots.or(slots);
        if let Some(slots) = slots
            && let Some(max_slots) = max_slots
            && slots > max_slots
        {
            return Err(HostError::Slots(format!(
                "{slots} slots are more than max-slots={max_slots}"
            )));
        }
        list.add(&name, slots.or(max_slots))?;
    }
    Ok(())
}

/// How many words at the start of a line name its hosts. `n1, n2` and `n1: 4` each belong together.
fn entry_length(words: &[&str]) -> usize {
    let mut length = 1;
    for pair in words.windows(2) {
        if !pair[0].ends_with([',', ':']) && !pair[1].starts_with([',', ':']) {
            break;
        }
        length += 1;
    }
    length
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Reads the words after the names, which are either a column of slots or `KEY = VALUE` pairs.
fn read_after_names(first_name: &str, words: &[&str]) -> Result<Attributes, HostError> {
    let has_equals = words.contains(&"=");
    // Grid Engine's lines go on after the slots, with the queue and perhaps the cores.
    let count = match words {
        [count] | [count, _, _] if is_number(count) && !has_equals => count,
        [count, queue] if is_number(count) && queue.contains('@') => count,
        [name, ..] if first_name.parse::<Ipv4Addr>().is_ok() && !has_equals && !is_number(name) => {
            return Err(HostError::Syntax(
                "this is a line of /etc/hosts, `ADDRESS NAME`; keep one of the two".into(),
            ));
        }
        _ => return read_attributes(words),
    };
    Ok(Attributes {
        slots: Some(parse_slots_or_zero(count)?),
        max_slots: None,
    })
}

/// Reads Open MPI's `KEY = VALUE` pairs, each of which is three words.
fn read_attributes(words: &[&str]) -> Result<Attributes, HostError> {
    let mut attributes = Attributes::default();
    for attribute in words.chunks(3) {
        let &[key, "=", value] = attribute else {
            return Err(HostError::Syntax(format!(
                "unexpected {:?} after the host's name; part several hosts by lines or commas",
                shortened(attribute[0])
            )));
        };
        match key.to_ascii_lowercase().replace('_', "-").as_str() {
            "slots" | "cpu" | "count" => {
                if attributes.slots.is_some() {
                    return Err(HostError::Slots("the slots are given twice".into()));
                }
                attributes.slots = Some(parse_slots_or_zero(value)?);
            }
            "max-slots" | "slots-max" | "max-cpu" | "cpu-max" | "max-count" | "count-max" => {
                attributes.max_slots = Some(parse_slots_or_zero(value)?);
            }
            // Each launcher gets hosts and slots alone, so anything else would be dropped unseen.
            _ => {
                return Err(HostError::Syntax(format!(
                    "{:?} is not supported: only slots and max-slots are",
                    shortened(key)
                )));
            }
        }
    }
    Ok(attributes)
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
        let text = "\u{feff}# rack 1\r\na slots=4 max_slots=8 # new\r\n\r\n\tb:2\r\nc slots = 3\r\nd max-slots=6";
        assert_eq!(summary(&parse(text).unwrap()), "a:4 b:2 c:3 d:6");
    }

    #[test]
    fn ranges_lists_and_a_column_of_slots_are_read() {
        for (text, hosts) in [
            ("n[09-11]", "n09 n10 n11"),
            ("n[1-2] slots=4\ngpu[1,7]:2", "n1:4 n2:4 gpu1:2 gpu7:2"),
            ("n1,n2\nn3:2, n4 ,n5,\nn6: 3", "n1 n2 n3:2 n4 n5 n6:3"),
            (
                "n1 4\n192.0.2.1\t2\n192.0.2.2 slots=3",
                "n1:4 192.0.2.1:2 192.0.2.2:3",
            ),
            (
                "n1.lab 4 all.q@n1.lab UNDEFINED\nn2 2 all.q@n2 0,0:0,1\nn3 1 all.q@n3",
                "n1.lab:4 n2:2 n3:1",
            ),
        ] {
            assert_eq!(summary(&parse(text).unwrap()), hosts);
        }
    }

    #[test]
    fn a_bad_line_is_named_with_its_cause() {
        for (line, cause) in [
            ("b slot=4", "\"slot\" is not supported"),
            ("b slots=-1", "not a number of slots"),
            ("b:many", "not a number of slots"),
            ("b c", "unexpected \"c\""),
            ("b:2 slots=2", "twice"),
            ("b slots=4 max-slots=2", "more than max-slots"),
            ("b:2 4", "twice"),
            ("b,4", "\"4\" is a number"),
            ("n[3-1]", "bad range"),
            ("192.0.2.1 n1 n1.lab", "/etc/hosts"),
            ("2001:db8::1", "IPv6"),
            ("[2001:db8::1]:4", "IPv6"),
            ("fe80::1%eth0 slots=2", "IPv6"),
            ("-v", "not a host name"),
            ("a:4294967295", "too many slots"),
        ] {
            let (number, error) = parse(&format!("a\n{line}\n")).unwrap_err();
            assert!(
                number == 2 && error.to_string().contains(cause),
                "{line}: {number}: {error}"
            );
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
