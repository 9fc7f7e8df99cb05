//! "Did you mean ...?"

/// The known name that is closest to a wrong one, if any is close.
pub fn closest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    // Comparing long texts is slow, and they are not slips of the finger.
    if wrong.len() > 200 {
        return None;
    }
    let wrong = wrong.to_lowercase();
    let distance = |name: &S| strsim::osa_distance(&wrong, &name.as_ref().to_lowercase());
    known
        .into_iter()
        .min_by_key(distance)
        .filter(|name| distance(name) <= 1 + wrong.chars().count() / 4)
}

/// The next step for someone who gave a wrong name: the closest known one, or else what is known.
pub fn suggest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    match closest(wrong, known.iter().map(AsRef::as_ref)) {
        Some(name) => format!("did you mean {name:?}?"),
        None => one_of(&known),
    }
}

/// What is known, as a next step.
pub fn one_of<S: AsRef<str>>(known: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 24;
    let known: Vec<S> = known.into_iter().collect();
    let names: Vec<&str> = known.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match known.len() {
        0 => "there is nothing to choose from".to_owned(),
        1..=SHOWN => format!("expected one of: {}", names.join(", ")),
        _ => format!("expected one of: {}, ...", names.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_one_name_and_anything_else_gets_the_list() {
        assert_eq!(suggest("tpc", ["shm", "tcp"]), "did you mean \"tcp\"?");
        assert_eq!(
            suggest("carrier-pigeon", ["shm", "tcp"]),
            "expected one of: shm, tcp"
        );
    }
}
