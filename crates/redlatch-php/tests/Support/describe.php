<?php

declare(strict_types=1);

// Prints the Redlatch classes: the stubs' if their files are given, and otherwise the extension's.
foreach (array_slice($argv, 1) as $stub) {
    require $stub;
}
$lines = [];
foreach (preg_grep('/^Redlatch\\\\/', get_declared_classes()) as $name) {
    $class = new ReflectionClass($name);
    $isOwn = fn ($member) => $member->class === $name && $member->name !== '__construct';
    $lines[] = "$name " . json_encode([get_parent_class($name), $class->isFinal(), $class->getConstants()]);
    foreach (array_filter($class->getProperties(), $isOwn) as $property) {
        $lines[] = "$name::\$$property->name {$property->getModifiers()} {$property->getType()}";
    }
    foreach (array_filter($class->getMethods(), $isOwn) as $method) {
        $parameters = array_map(
            fn (ReflectionParameter $it) => count($it->getAttributes()) . " {$it->getType()} $it->name "
                . ($it->isOptional() ? json_encode($it->getDefaultValue()) : ''),
            $method->getParameters(),
        );
        $parameters = implode(', ', $parameters);
        $lines[] = "$name::$method->name($parameters) {$method->getModifiers()} {$method->getReturnType()}";
    }
}
sort($lines);
echo implode("\n", $lines);
