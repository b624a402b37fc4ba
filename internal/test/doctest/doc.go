// Package doctest has only tests. They keep the manual's code and links true.
package doctest
