//! The short names of `top` and the flame graph.

use crate::command::Folder;
use crate::{bytes, named};

/// What `top` calls each of `names`, in their order.
fn shown(names: &[&str], flags: &str) -> Vec<String> {
    let stacks: Vec<_> = names.iter().zip(1..).map(|(name, rank)| (std::slice::from_ref(name), 9999 - rank)).collect();
    let table = Folder::with(&[("in", &bytes(&named(&stacks)))]).stdout(&format!("top in -n 0 {flags}"));
    table.lines().skip(2).map(|row| row.splitn(3, "%  ").last().unwrap().to_owned()).collect()
}

fn assert_shown(rows: &[(&str, &str)]) {
    let (full, short): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    shown(&full, "").iter().zip(short).for_each(|(shown, short)| assert_eq!(shown, short));
    assert_eq!(shown(&full, "--full-names"), full);
}

#[test]
fn return_types_template_arguments_and_parameters_go() {
    assert_shown(&[
        ("void std::vector<int, std::allocator<int> >::grow<int const&>(int*, int const&)", "std::vector::grow"),
        ("std::pair<int, bool> const& ns::find<char>(char) const &", "ns::find"),
        ("char *ns::copy(char const *)", "ns::copy"),
        ("decltype ({parm#1}->x) ns::get<A>(A*)", "ns::get"),
        ("std::enable_if<((3)>(2)), void>::type ns::when<3>()", "ns::when"),
        ("void (anonymous namespace)::work<int>(int)", "(anonymous namespace)::work"),
        ("run(int)::{lambda(int, long)#2}::operator()(int, long) const", "run::{lambda#2}::operator()"),
        ("main::<lambda(int)>::operator()", "main::<lambda>::operator()"),
        ("bool operator< <A>(A const&, A const&)", "operator<"),
        ("std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"),
        ("Ptr<A>::operator->() const", "Ptr::operator->"),
        ("Map<A>::operator[](int)", "Map::operator[]"),
        ("Num::operator unsigned long() const", "Num::operator unsigned long"),
        ("operator new[](unsigned long)", "operator new[]"),
        ("Call<&A::operator<, 1>::go()", "Call::go"),
        ("Text::name[abi:cxx11](int) [clone .cold]", "Text::name"),
        ("Box<A>::~Box()", "Box::~Box"),
        ("Text<char>::size(int) const@plt", "Text::size@plt"),
        ("non-virtual thunk to Cat::eat(int)", "non-virtual thunk to Cat::eat"),
        (
            "`anonymous namespace'::Set<int>::<lambda_1>::operator()",
            "`anonymous namespace'::Set::<lambda_1>::operator()",
        ),
        ("<alloc::vec::Vec<T, A> as core::ops::drop::Drop>::drop", "<alloc::vec::Vec as Drop>::drop"),
        ("core::ptr::drop_in_place<alloc::boxed::Box<dyn Fn(u8) -> u8>>", "core::ptr::drop_in_place"),
        ("app::parse::<u8>::{closure#0}", "app::parse::{closure#0}"),
        ("core::slice::<impl [T]>::iter", "core::slice::<impl [T]>::iter"),
        ("int java.util.HashMap.hash(java.lang.Object)", "java.util.HashMap.hash"),
        ("void app.Order.<init>(int, java.lang.String[])", "app.Order.<init>"),
        ("instance void [App] App.Job::Run(int32)[Optimized]", "App.Job::Run[Optimized]"),
        (
            "instance void [App] App.Cart::<Checkout>b__0_0(int32)[QuickJitted]",
            "App.Cart::<Checkout>b__0_0[QuickJitted]",
        ),
        ("instance void [App] App.Cart+<Checkout>d__3::MoveNext()", "App.Cart+<Checkout>d__3::MoveNext"),
        ("void [App] Program::<Main>$(string[])", "Program::<Main>$"),
        ("void [App] Program::<<Main>$>g__Sum|0_0(int32)", "Program::<<Main>$>g__Sum|0_0"),
        ("App.Cart+<>c.<Checkout>b__1(int)", "App.Cart+<>c.<Checkout>b__1"),
        ("app.Cart::<init>(int)", "app.Cart::<init>"),
        ("app::load::<module::Name>", "app::load"),
        ("main.Sum[go.shape.int]", "main.Sum"),
    ]);
}

#[test]
fn other_names_stay_whole() {
    let names = [
        "main.(*Server).Serve",
        "main.Map[...]",
        "-[View drawRect:]",
        "handle (app.py:12)",
        "<module>",
        "py::<listcomp>:/srv/a.py",
        "py::<generic parameters of f>:<string>",
        "py::Cart.total.<locals>.<lambda>:/srv/a.py",
        "py::<module>",
        "app.Cart::<clinit>",
        "Shop::<class:Cart>",
        "JS:*fib /opt/app(1)/a.js:1:13",
        "größe_берег",
        "broken<(",
        ")>]",
        "operator",
    ];
    assert_eq!(shown(&names, ""), names);
}

#[test]
fn what_tells_two_names_apart_stays() {
    let table = |value| format!("Table<std::basic_string<char>, {value}, std::allocator<{value}> >::find(int) const");
    let [orders, users] = ["Order", "shop::User"].map(table);
    assert_shown(&[
        ("area(int)", "area(int)"),
        ("area(double)", "area(double)"),
        ("int max<int>(int, int)", "max<int>"),
        ("long max<long>(long, long)", "max<long>"),
        ("fail(int)", "fail"),
        ("fail(int) [clone .cold]", "fail [clone .cold]"),
        ("List::begin()", "List::begin"),
        ("List::begin() const", "List::begin() const"),
        (&orders, "Table<…Order…>::find"),
        (&users, "Table<…shop::User…>::find"),
        ("free<engine::lazy::cache::State>", "free<…lazy…State…>"),
        ("free<engine::dense::table::State>", "free<…dense…State…>"),
        ("<Log as core::fmt::Write>::write", "<Log as core::fmt::Write>::write"),
        ("<Log as std::io::Write>::write", "<Log as std::io::Write>::write"),
        ("java.lang.Object Node.next()", "Node.next #2"),
        ("Node Node.next()", "Node.next"),
    ]);
}

#[test]
fn any_names_stay_distinct_and_depth_costs_no_stack() {
    let pieces = ["f", "<", ">", "(", ")", "::", " ", "operator", "é", " as ", "[", "{lambda"];
    let mut names: Vec<_> = (0..pieces.len().pow(3))
        .map(|n| format!("f{}{}{}x(){}", pieces[n % 12], pieces[n / 12 % 12], pieces[n / 144], pieces[n % 5]))
        .collect();
    names.push(format!("deep{}{}", "<a".repeat(100_000), ">".repeat(100_000)));
    names.sort_unstable();
    names.dedup();
    let shown = shown(&Vec::from_iter(names.iter().map(String::as_str)), "");
    assert_eq!(shown[0], "deep");
    assert_eq!(std::collections::HashSet::<&String>::from_iter(&shown).len(), names.len());
}
