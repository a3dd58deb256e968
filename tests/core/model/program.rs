//! Made-up programs, and a symbolizer for them. Every byte is an instruction, so an error of 1 shows.

use super::Tape;
use pprof_deck::{Error, ErrorKind, Frame, FrameSink, Mapping, Result, Symbolizer};

/// Few, so that functions are often inlined in themselves. Two share a name.
const FUNCTIONS: [(&str, &str); 4] = [("f", "a.go"), ("g", "a.go"), ("h", "b.go"), ("f", "b.go")];

#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    WholeChains,
    /// As a language runtime answers: the innermost frame, whether it is inlined, and the entry.
    OneFrame,
    Any,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub function: usize,
    pub line: i64,
    /// As an offset plus 1, or 0.
    pub entry: u64,
    pub inlined: bool,
    pub wrapper: bool,
}

impl Call {
    pub fn text(&self) -> String {
        format!("{}@{}:{}", FUNCTIONS[self.function].0, FUNCTIONS[self.function].1, self.line)
    }
}

struct Instruction {
    /// Innermost first.
    chain: Vec<Call>,
    /// The marker for the call that this instruction's function is inlined at.
    marker: Option<usize>,
    is_marker: bool,
}

pub struct Program {
    code: Vec<Instruction>,
    answers: Answers,
}

impl Program {
    /// Machine functions with random inline trees. Each inlined call has a marker in its caller.
    pub fn compiled(tape: &mut Tape<'_>, answers: Answers) -> Self {
        let mut code: Vec<Instruction> = Vec::new();
        for _ in 0..1 + tape.below(3) {
            let entry = code.len();
            let mut bodies = Vec::new();
            for _ in 0..1 + tape.below(6) {
                let marker = (!bodies.is_empty()).then(|| {
                    let caller: &Instruction = &code[tape.pick(&bodies)];
                    let mut marker = Instruction { chain: caller.chain.clone(), is_marker: true, ..*caller };
                    marker.chain[0].line = code.len() as i64 + 1;
                    code.push(marker);
                    code.len() - 1
                });
                let (function, wrapper) = (tape.below(FUNCTIONS.len()), tape.below(5) == 4);
                let (line, entry) = (code.len() as i64 + 1, entry as u64 + 1);
                let mut chain = vec![Call { function, line, entry, inlined: marker.is_some(), wrapper }];
                chain.extend(marker.iter().flat_map(|&marker| &code[marker].chain));
                bodies.push(code.len());
                code.push(Instruction { chain, marker, is_marker: false });
            }
        }
        Self { code, answers }
    }

    pub fn arbitrary(tape: &mut Tape<'_>) -> Self {
        let call = |tape: &mut Tape<'_>| {
            let bits = tape.below(256);
            let [inlined, wrapper] = [bits & 16 != 0, bits >> 5 == 7];
            Call { function: bits & 1, line: (bits >> 1 & 1) as i64, entry: (bits >> 2 & 3) as u64, inlined, wrapper }
        };
        let chain = |tape: &mut Tape<'_>| (0..tape.below(4)).map(|_| call(tape)).collect();
        let code = (0..tape.below(16)).map(|_| Instruction { chain: chain(tape), marker: None, is_marker: false });
        Self { code: code.collect(), answers: Answers::Any }
    }

    /// The offsets that a runtime records for one machine frame, and the frames that a profile should show for them.
    pub fn machine_frame(&self, tape: &mut Tape<'_>, leaf: bool, logical: bool) -> (Vec<u64>, Vec<String>) {
        // A marker can be interrupted, but is never a call.
        let choices: Vec<usize> = (0..self.code.len()).filter(|&at| leaf || !self.code[at].is_marker).collect();
        let pc = tape.pick(&choices);
        if !logical {
            return (vec![pc as u64], self.code[pc].chain.iter().map(Call::text).collect());
        }
        let path = std::iter::successors(Some(pc), |&at| self.code[at].marker);
        let mut pcs: Vec<usize> = path.filter(|&at| at == pc || !self.code[at].chain[0].wrapper).collect();
        let mut frames: Vec<String> = pcs.iter().map(|&at| self.code[at].chain[0].text()).collect();
        if tape.below(3) == 2 {
            pcs.truncate(1 + tape.below(pcs.len()));
            if self.answers == Answers::OneFrame {
                frames.truncate(pcs.len());
            }
        }
        (pcs.into_iter().map(|at| at as u64).collect(), frames)
    }

    pub fn answer(&self, offset: u64) -> &[Call] {
        let chain = usize::try_from(offset).ok().and_then(|at| self.code.get(at)).map_or(&[][..], |at| &at.chain);
        if self.answers == Answers::OneFrame { &chain[..chain.len().min(1)] } else { chain }
    }
}

/// A mapping's path is the number of its program.
pub struct Programs(pub Vec<Program>);

impl Symbolizer for Programs {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        assert!(addresses.is_sorted_by(|a, b| a < b) && addresses.iter().all(|at| module.range().contains(at)));
        let program = &self.0[module.path().to_str().unwrap().parse::<usize>().unwrap()];
        // Outwards across all addresses at once, which a symbolizer is free to do.
        for depth in 0..8 {
            for (index, address) in addresses.iter().enumerate() {
                let offset = (address - module.range().start).wrapping_add(module.file_offset());
                if let Some(call) = program.answer(offset).get(depth) {
                    let (name, file) = FUNCTIONS[call.function];
                    let frame = Frame::new(name).with_file(file).with_line(call.line).with_entry(call.entry);
                    sink.push(index, &frame.with_inlined(call.inlined).with_wrapper(call.wrapper));
                }
            }
        }
        sink.push(addresses.len(), &Frame::new("out of range"));
        if program.answers == Answers::Any { Err(Error::new(ErrorKind::Malformed, "gave up")) } else { Ok(()) }
    }
}
