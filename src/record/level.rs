//! The six log levels, and parsers for the names that loggers use for them.

use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
    Fatal,
    #[default]
    Unknown,
}

impl Level {
    /// The variants as an array, indexed by discriminant.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_warning_or_higher(self) -> bool {
        matches!(self, Self::Warning | Self::Error | Self::Fatal)
    }

    #[inline]
    pub(super) fn from_letter(letter: u8) -> Option<Self> {
        match letter {
            b'I' => Some(Self::Info),
            b'W' => Some(Self::Warning),
            b'E' => Some(Self::Error),
            b'F' => Some(Self::Fatal),
            _ => None,
        }
    }

    #[inline]
    pub fn from_word(word: &[u8]) -> Option<Self> {
        match word {
            b"info" => Some(Self::Info),
            b"debug" => Some(Self::Debug),
            _ => Self::from_any_word(word),
        }
    }

    /// Parses `word` like `from_word`, and also accepts abbreviations, which are valid only in a
    /// declared format's `level` group.
    pub(super) fn from_abbreviation(word: &[u8]) -> Option<Self> {
        Self::from_word(word).or_else(|| match &word.to_ascii_uppercase()[..] {
            b"D" | b"T" | b"DBG" | b"TRC" | b"FINE" | b"FINER" | b"FINEST" => Some(Self::Debug),
            // zerolog has no names for the levels below trace.
            [b'-', b'1'..=b'9'] => Some(Self::Debug),
            b"I" | b"N" | b"INF" | b"CONFIG" => Some(Self::Info),
            b"W" | b"WRN" => Some(Self::Warning),
            b"E" | b"ERR" | b"SEVERE" => Some(Self::Error),
            b"F" | b"C" | b"FTL" | b"PNC" | b"CRIT" | b"ALERT" | b"EMERG" => Some(Self::Fatal),
            _ => None,
        })
    }

    fn from_any_word(word: &[u8]) -> Option<Self> {
        // slog's `DEBUG+1` and zap's `Level(-3)` and `lvl-3` end in a number.
        let letter_count = word.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (name, number) = word.split_at(letter_count);
        let has_number = number.iter().any(u8::is_ascii_digit)
            && number.iter().all(|byte| byte.is_ascii_digit() || b"+-()".contains(byte));
        if !has_number && !number.is_empty() {
            return None;
        }
        let mut lowercase = [0; 8];
        let lowercase = lowercase.get_mut(..letter_count)?;
        lowercase.copy_from_slice(name);
        lowercase.make_ascii_lowercase();
        match &*lowercase {
            b"debug" | b"debu" | b"trace" | b"trac" => Some(Self::Debug),
            b"level" | b"lvl" if has_number => Some(Self::Debug),
            b"info" | b"notice" => Some(Self::Info),
            b"warning" | b"warn" => Some(Self::Warning),
            b"error" | b"erro" | b"dpanic" => Some(Self::Error),
            b"fatal" | b"fata" | b"panic" | b"pani" | b"critical" => Some(Self::Fatal),
            _ => None,
        }
    }
}
