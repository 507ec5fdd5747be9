module hearth/native

go 1.24
