use super::*;

#[test]
fn families_take_turns_starting_with_the_resolvers_first() {
    let parse = |list: &str| Vec::from_iter(list.split(' ').map(|one| one.parse().unwrap()));
    let given = parse("[::1]:1 [::1]:2 [::1]:3 127.0.0.1:4 127.0.0.1:5");
    let expected = parse("[::1]:1 127.0.0.1:4 [::1]:2 127.0.0.1:5 [::1]:3");
    assert_eq!(alternate_families(given), expected);
}
