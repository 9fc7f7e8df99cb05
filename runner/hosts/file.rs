//! Host files. The syntaxes of Open MPI, MPICH and the batch systems do not clash, so one reader
//! takes them all, and one file serves every MPI of a suite.

use std::net::Ipv4Addr;

use super::{Host, HostList, parse_slots_or_zero, refuse_ipv6, shortened};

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
    // Open MPI allows spaces around the sign.
    let spaced = line
        .split('#')
        .next()
        .unwrap_or_default()
        .replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let Some(first) = words.first() else {
        return Ok(());
    };
    refuse_ipv6(first)?;
    // `n1, n2` and `n1: 4` are one word.
    let belong_together =
        |pair: &[&str]| pair[0].ends_with([',', ':']) || pair[1].starts_with([',', ':']);
    let (names, rest) = words.split_at(
        1 + words
            .windows(2)
            .take_while(|pair| belong_together(pair))
            .count(),
    );
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let (slots, most) = match rest {
        // The longer ones are Grid Engine's, which go on with the queue and the cores.
        [count] | [count, _, _] if is_number(count) && !rest.contains(&"=") => {
            (Some(parse_slots_or_zero(count)?), None)
        }
        [count, queue] if is_number(count) && queue.contains('@') => {
            (Some(parse_slots_or_zero(count)?), None)
        }
        [name, ..]
            if first.parse::<Ipv4Addr>().is_ok() && !rest.contains(&"=") && !is_number(name) =>
        {
            return Err("this is a line of /etc/hosts, `ADDRESS NAME`; keep one of the two".into());
        }
        attributes => read_attributes(attributes)?,
    };
    for (name, own) in super::expand_entry(&names.concat())? {
        if is_number(&name) {
            return Err(format!(
                "{:?} is a number, and no host; slots follow a name as `NAME:N`",
                shortened(&name)
            ));
        } else if own.is_some() && slots.is_some() {
            return Err("the slots are given twice".into());
        }
        if let (Some(slots), Some(most)) = (own.or(slots), most)
            && slots > most
        {
            return Err(format!("{slots} slots are more than max-slots={most}"));
        }
        list.add(&name, own.or(slots).or(most))?;
    }
    Ok(())
}

/// The slots, and the most slots.
fn read_attributes(attributes: &[&str]) -> Result<(Option<u32>, Option<u32>), String> {
    let (mut slots, mut most) = (None, None);
    for attribute in attributes.chunks(3) {
        let &[key, "=", value] = attribute else {
            return Err(format!(
                "unexpected {:?} after the host's name; part several hosts by lines or commas",
                shortened(attribute[0])
            ));
        };
        match key.to_ascii_lowercase().replace('_', "-").as_str() {
            "slots" | "cpu" | "count" if slots.is_some() => {
                return Err("the slots are given twice".into());
            }
            "slots" | "cpu" | "count" => slots = Some(parse_slots_or_zero(value)?),
            "max-slots" | "slots-max" | "max-cpu" | "cpu-max" | "max-count" | "count-max" => {
                most = Some(parse_slots_or_zero(value)?);
            }
            // Each launcher gets hosts and slots alone, so anything else would be dropped unseen.
            _ => {
                return Err(format!(
                    "{:?} is not supported: only slots and max-slots are",
                    shortened(key)
                ));
            }
        }
    }
    Ok((slots, most))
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
                number == 2 && error.contains(cause),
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
