//! Looks inside images and archives for code of another machine.
