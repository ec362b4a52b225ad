//! Other tools' lists, and the commands that write ours.
