//! A text file exactly as it was saved, so that an edit changes nothing else.

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Latin1,
    Utf16 { little: bool },
}

pub struct Saved {
    /// With its BOM and its own line ends.
    pub text: String,
    encoding: Encoding,
}

impl Saved {
    /// `bytes` are such as [`crate::util::text::decode`] accepts.
    pub fn new(bytes: &[u8]) -> Self {
        let (text, encoding) = match (crate::util::text::utf16_is_little(bytes), str::from_utf8(bytes)) {
            (Some(little), _) => {
                let unit = if little { u16::from_le_bytes } else { u16::from_be_bytes };
                let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
                (String::from_utf16_lossy(&units), Encoding::Utf16 { little })
            }
            (None, Ok(text)) => (text.to_owned(), Encoding::Utf8),
            (None, Err(_)) => (bytes.iter().copied().map(char::from).collect(), Encoding::Latin1),
        };
        Self { text, encoding }
    }

    pub fn can_hold(&self, text: &str) -> bool {
        !matches!(self.encoding, Encoding::Latin1) || text.chars().all(|c| u8::try_from(c).is_ok())
    }

    pub fn bytes(&self) -> Vec<u8> {
        match self.encoding {
            Encoding::Utf8 => self.text.clone().into_bytes(),
            Encoding::Latin1 => self.text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect(),
            Encoding::Utf16 { little: true } => self.text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16 { little: false } => {
                self.text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
        }
    }

    /// Each line without its end, and the place where it starts.
    pub fn lines(&self) -> Vec<(usize, &str)> {
        let (mut lines, mut start) = (Vec::new(), 0);
        for (end, mark) in self.text.match_indices(['\r', '\n']) {
            if mark == "\r" || !self.text[..end].ends_with('\r') {
                lines.push((start, &self.text[start..end]));
            }
            start = end + 1;
        }
        lines.push((start, self.text[start..].trim_end_matches('\x1a')));
        lines
    }

    fn line_end(&self) -> &'static str {
        ["\r\n", "\r"].into_iter().find(|end| self.text.contains(end)).unwrap_or("\n")
    }

    /// Puts whole lines in at the end of a line, with the line ends that the file has.
    pub fn insert_lines(&mut self, at: usize, lines: &[String]) {
        let end = self.line_end();
        self.text.insert_str(at, &format!("{end}{}", lines.join(end)));
    }

    pub fn append_lines(&mut self, lines: &[String]) {
        let end = self.line_end();
        let body = self.text.trim_end_matches('\x1a');
        let open = !body.trim_start_matches('\u{feff}').is_empty() && !body.ends_with(['\r', '\n']);
        self.text.insert_str(body.len(), &format!("{}{}{end}", if open { end } else { "" }, lines.join(end)));
    }
}
