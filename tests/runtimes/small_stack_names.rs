//! C++ and Rust names, on a small stack.

use crate::support::{project, run};
use crate::write;
use pprof_deck::{AddressSpace, Mapping, NativeSymbolizer, ProfileBuilder, Sample, StackKind};
use std::process::Command;

/// Unoptimized frames are several times as large. That is still too small for any recursion that follows a deep name.
const STACK_BYTES: usize = if cfg!(debug_assertions) { 256 << 10 } else { 64 << 10 };

/// The name that a profile shows for each symbol.
fn readable(symbols: &[impl AsRef<str>]) -> Vec<String> {
    let (folder, addresses) = (tempfile::tempdir().unwrap(), 1..symbols.len() as u64 + 1);
    let lines = addresses.clone().zip(symbols).map(|(address, symbol)| format!("{address:x} 1 {}\n", symbol.as_ref()));
    write(folder.path(), "perf-1.map", lines.collect::<String>());
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
    space.map(Mapping::new(addresses.clone(), 0, folder.path().join("perf-1.map"))).unwrap();
    for address in addresses {
        builder.add(Sample::new(&space, &[address], &[1]).kind(StackKind::Adjusted)).unwrap();
    }
    let raw = builder.take();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let profile = thread.spawn(|| raw.resolve(&NativeSymbolizer::new())).unwrap().join().unwrap();
    let mut names = vec![String::new(); symbols.len()];
    for location in profile.samples().flat_map(|sample| sample.locations()) {
        names[location.address() as usize - 1] = location.frames().next().unwrap().name().into();
    }
    names
}

#[track_caller]
fn assert_names(rows: &[(impl AsRef<str>, impl AsRef<str>)]) {
    let symbols: Vec<_> = rows.iter().map(|row| row.0.as_ref()).collect();
    for (name, (symbol, expected)) in readable(&symbols).iter().zip(rows) {
        assert!(
            name == expected.as_ref(),
            "{:.200}\ngave {name:.200}\nnot  {:.200}",
            symbol.as_ref(),
            expected.as_ref()
        );
    }
}

#[test]
fn cpp_names_are_spelled_as_by_binutils() {
    assert_names(&[
        ("_ZNSoC1Ev", "std::basic_ostream<char, std::char_traits<char> >::basic_ostream()"),
        ("_ZNKR1a1bB5cxx11ERKSs", "a::b[abi:cxx11](std::string const&) const &"),
        ("_Z1fPFPFicEvERA3_iM1aKFviE", "f(int (*(*)())(char), int (&) [3], void (a::*)(int) const)"),
        ("_Z1fIJRiOcEEvDpOT_", "void f<int&, char&&>(int&, char&&)"),
        ("_Z1fILj3ELb1ELin2EJEEvv", "void f<3u, true, -2>()"),
        ("_ZN1altIiEEbv", "bool a::operator< <int>()"),
        ("_ZN1acvPT_IiEEv", "a::operator int*<int>()"),
        ("_ZZ1fvENKUlT_E0_clIiEEDaS_", "auto f()::{lambda(auto:1)#2}::operator()<int>(int) const"),
        ("_Z1fIiEDTplfp_fp_ET_", "decltype ({parm#1}+{parm#1}) f<int>(int)"),
        ("_ZThn8_N1aD0Ev", "non-virtual thunk to a::~a()"),
        ("_Z1fv.isra.0.cold", "f() [clone .isra.0] [clone .cold]"),
        ("___Z1fv_block_invoke_2", "invocation function for block in f()"),
        ("_ZGIW4shopW4coreWP4part", "initializer for module shop.core:part"),
        ("_ZNW1m4CartD1Ev", "Cart@m::~Cart()"),
        ("_Z", "_Z"),
        ("_Z9short", "_Z9short"),
    ]);
}

#[test]
fn constraints_are_left_out_and_gccs_scopes_are_read() {
    assert_names(&[
        ("_Z5twiceITkSt8integraliET_S0_", "int twice<int>(int)"),
        ("_Z6thriceIiET_S0_QgtstS0_Lm1E", "int thrice<int>(int)"),
        ("_Z1qIiQrQT__Xplfp_fp_EES0_S0_", "int q<int>(int)"),
        ("_Z1fIiEN1aIXsrSt1bIT_E1cEE1dES2_", "a<std::b<int>::c>::d f<int>(int)"),
        // What cannot be read after the name costs only the signature.
        ("_ZN2ns1fIiEEvY", "ns::f<int>"),
    ]);
}

#[test]
fn depth_is_no_limit_to_a_cpp_name() {
    let (open, close) = ("a<".repeat(5000), " >".repeat(4999));
    assert_names(&[
        (format!("_Z1f{}i", "P".repeat(50_000)), format!("f(int{})", "*".repeat(50_000))),
        (format!("_Z1f{}i{}", "1aI".repeat(5000), "E".repeat(5000)), format!("f({open}int>{close})")),
        (format!("_Z{}1fv{}", "Z".repeat(9000), "E1fv".repeat(9000)), "f()::".repeat(9000) + "f()"),
        (
            format!("_Z1fIiEDT{}fp_ET_", "nt".repeat(9000)),
            format!("decltype ({}!{{parm#1}}{}) f<int>(int)", "!(".repeat(8999), ")".repeat(8999)),
        ),
    ]);
}

#[test]
fn name_that_would_be_too_long_is_shortened() {
    // Each type has the one before it twice.
    let doubling = |first: u32| -> String {
        let digit = |n: u32| char::from_digit(first + n, 36).unwrap().to_ascii_uppercase();
        (0..32).map(|n| format!("S0_IS{0}_S{0}_E", digit(n))).collect()
    };
    assert_names(&[
        (format!("_ZN2ns1fE1aIiE{}", doubling(1)), "ns::f".to_owned()),
        (format!("_ZN2ns1aIS0_IiE{}E1fEv", doubling(1)), "ns::a<...>::f".to_owned()),
    ]);
}

#[test]
fn rust_name_that_is_too_deep_loses_its_arguments() {
    let mut rows = vec![("_RNvB_1a".to_owned(), "_RNvB_1a".to_owned())];
    for (mangled, shown) in
        [(("T", "E"), ("(", ",)")), (("F", "Eu"), ("fn(", ")")), (("INtC1a1b", "E"), ("a::b<", ">"))]
    {
        for depth in [60, 400, 5000] {
            let symbol = format!("_RINvC1a1f{}l{}E", mangled.0.repeat(depth), mangled.1.repeat(depth));
            let whole = format!("a::f::<{}i32{}>", shown.0.repeat(depth), shown.1.repeat(depth));
            rows.push((symbol, if depth == 60 { whole } else { "a::f".into() }));
        }
    }
    rows.push((format!("_RNvXC1aINtC1a1S{}lENtC1a1T4next", "R".repeat(400)), "a::S::next".into()));
    rows.push((format!("_R{}C1a{}", "Nv".repeat(400), "1b".repeat(400)), format!("a{}", "::b".repeat(400))));
    assert_names(&rows);
}

/// The mangled functions that `nm` lists.
fn functions(nm: &mut Command) -> Vec<String> {
    let text = run(nm.args(["--defined-only", "--without-symbol-versions"]));
    let mut symbols: Vec<String> = (text.lines().filter_map(|line| line.split_once(' ')?.1.split_once(' ')))
        .filter(|(kind, name)| "tTwW".contains(kind) && name.starts_with("_Z"))
        .map(|(_, name)| name.into())
        .collect();
    symbols.sort_unstable();
    symbols.dedup();
    symbols
}

/// Returns how many of the names c++filt cannot read.
fn assert_agreement_with_binutils(symbols: &[String]) -> usize {
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, symbols.join("\n")).unwrap();
    let theirs = run(Command::new("c++filt").arg("--no-verbose").stdin(list.reopen().unwrap()));
    // After an empty pack, c++filt leaves out the space between two brackets, and before one, it keeps the comma.
    let plain = |name: &str| name.replace("> ", ">").replace("<, ", "<");
    let mut unread = 0;
    for ((symbol, ours), theirs) in symbols.iter().zip(readable(symbols)).zip(theirs.lines()) {
        // Where a reference to a template parameter is first met in a lambda's function, c++filt takes all later ones
        // for that function's parameter.
        let before_parameters = |name: &str| Some(plain(&name[..name.find("{lambda(")?]));
        let may_differ = before_parameters(&ours).is_some() && before_parameters(&ours) == before_parameters(theirs);
        let has_signature = ours.trim_end_matches([' ', '&']).trim_end_matches(" volatile").trim_end_matches(" const");
        unread += usize::from(theirs == symbol);
        let agrees = if theirs == symbol { has_signature.ends_with(')') } else { plain(&ours) == plain(theirs) };
        assert!(agrees || may_differ && symbol.contains("T_"), "{symbol}\nours   {ours}\ntheirs {theirs}");
    }
    unread
}

#[test]
#[ignore = "needs binutils, g++ and LLVM"]
fn all_functions_of_llvm_and_libstdcpp_have_the_names_that_binutils_gives() {
    for (library, at_least) in [("libLLVM-19.so", 30_000), ("libstdc++.so", 4000)] {
        let path = run(Command::new("g++").arg(format!("-print-file-name={library}")));
        let symbols = functions(Command::new("nm").args(["--dynamic", path.trim()]));
        assert!(symbols.len() > at_least, "{library}: {}", symbols.len());
        assert_agreement_with_binutils(&symbols);
    }
}

#[test]
#[ignore = "needs binutils, g++ and clang"]
fn cpp20_from_both_compilers_is_demangled() {
    let folder = tempfile::tempdir().unwrap();
    for compiler in ["g++", "clang++-19"] {
        let object = folder.path().join("modern.o");
        run(Command::new(compiler)
            .args(["-std=c++20", "-c"])
            .arg(project("tests/fixtures/names/modern.cpp"))
            .arg("-o")
            .arg(&object));
        let symbols = functions(Command::new("nm").arg(&object));
        let unread = assert_agreement_with_binutils(&symbols);
        let names = readable(&symbols);
        for name in ["int twice<int>(int)", "int thrice<int>(int)", "int squared<int>(int)"] {
            assert!(names.iter().any(|found| found == name), "{compiler} gave no {name}");
        }
        assert!(symbols.len() > 100 && unread < symbols.len() / 2, "{unread} of {}", symbols.len());
    }
}

#[test]
#[ignore = "needs binutils, g++ and clang"]
fn names_in_cpp20_modules_are_those_that_binutils_gives() {
    let folder = tempfile::tempdir().unwrap();
    for (compiler, flags) in [("g++", ["-fmodules-ts", "-xc++"]), ("clang++-19", ["-w", "-xc++-module"])] {
        let source = project("tests/fixtures/names/module.cpp");
        run(Command::new(compiler)
            .args(flags)
            .args(["-std=c++20", "-c", "-omodule.o"])
            .arg(source)
            .current_dir(&folder));
        let symbols = functions(Command::new("nm").arg(folder.path().join("module.o")));
        assert!(symbols.len() > 10 && assert_agreement_with_binutils(&symbols) == 0, "{compiler}: {symbols:?}");
    }
}
