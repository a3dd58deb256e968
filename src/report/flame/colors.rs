//! The colours of a flame graph's frames.

use super::tree::FrameWeight;
use inferno::flamegraph::color::Color;

pub const GREY: Color = Color { r: 215, g: 215, b: 215 };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameKind {
    Called,
    Inlined,
    Kernel,
    Jit,
    /// Several frames of a runtime, drawn as one.
    Joined,
    /// No function: a process, a placeholder, or code without a name.
    Other,
}

impl FrameKind {
    /// The shade varies with the name, so that neighbours stand apart.
    pub fn color(self, name: &str) -> Color {
        let shade = name.bytes().rev().take(500).fold(0u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte)) % 45;
        let (r, g, b) = match self {
            Self::Called => (245, 140 + shade, 70),
            Self::Inlined => (120 + shade, 210, 205),
            Self::Kernel => (175 + shade / 2, 150 + shade / 2, 235),
            Self::Jit => (130 + shade, 205, 90),
            Self::Joined => (232 + shade / 4, 216 + shade / 4, 180),
            Self::Other => (195 + shade / 2, 195 + shade / 2, 195 + shade / 2),
        };
        Color { r, g, b }
    }

    pub fn legend(self) -> &'static str {
        match self {
            Self::Called => "orange: real calls",
            Self::Inlined => "teal: inlined",
            Self::Kernel => "violet: kernel",
            Self::Jit => "green: JIT",
            Self::Joined => "sand: several library frames",
            Self::Other => "grey: not a named function",
        }
    }
}

pub const CHANGE_LEGEND: [&str; 4] =
    ["width: all changes below a frame", "red: grew", "blue: shrank", "pale: changes that cancel"];

/// Red or blue, and paler the more of the changes in the frame cancel.
pub fn change_color(weight: FrameWeight) -> Color {
    let (r, g, b) = if weight.net() > 0 { (240, 110, 100) } else { (105, 150, 240) };
    let strength = weight.net().unsigned_abs() as f64 / weight.width() as f64;
    let mix = |full: u8| (225.0 + (f64::from(full) - 225.0) * strength) as u8;
    Color { r: mix(r), g: mix(g), b: mix(b) }
}
