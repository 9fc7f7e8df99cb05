//! Hints for someone who gave a wrong name: "did you mean ...?", or a list of the known names.

/// Longer texts get no suggestion. Comparing them is slow, and they are not typing errors.
const MAX_TYPO_BYTES: usize = 200;

/// The most names that a hint lists.
const MAX_LISTED: usize = 24;

/// The known name that is closest to a wrong one, if any is close.
pub fn closest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    if wrong.len() > MAX_TYPO_BYTES {
        return None;
    }
    let wrong = wrong.to_lowercase();
    let max_distance = 1 + wrong.chars().count() / 4;
    let distance = |name: &S| strsim::osa_distance(&wrong, &name.as_ref().to_lowercase());
    let nearest = known.into_iter().min_by_key(distance)?;
    (distance(&nearest) <= max_distance).then_some(nearest)
}

/// A hint for a wrong name: the closest known name, or else a list of the known ones.
pub fn suggest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    match closest(wrong, known.iter().map(AsRef::as_ref)) {
        Some(name) => format!("did you mean {name:?}?"),
        None => one_of(&known),
    }
}

/// A hint that lists the known names.
pub fn one_of<S: AsRef<str>>(known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let names: Vec<&str> = known.iter().take(MAX_LISTED).map(AsRef::as_ref).collect();
    match known.len() {
        0 => "there is nothing to choose from".to_owned(),
        1..=MAX_LISTED => format!("expected one of: {}", names.join(", ")),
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
