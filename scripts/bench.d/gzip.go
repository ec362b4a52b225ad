// Compresses standard input with Go's own gzip, as Docker and BuildKit do (level -1) and crane does (level 1).
package main

import (
	"compress/gzip"
	"flag"
	"io"
	"log"
	"os"
)

func main() {
	level := flag.Int("level", gzip.DefaultCompression, "the level of compression")
	flag.Parse()
	out, err := gzip.NewWriterLevel(os.Stdout, *level)
	if err == nil {
		_, err = io.Copy(out, os.Stdin)
	}
	if err == nil {
		err = out.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}
